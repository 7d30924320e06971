{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='id') }}
select id, fare from {{ ref('paid') }}
