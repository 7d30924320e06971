{{ config(materialized='incremental') }}
select id, fare from {{ ref('paid') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
