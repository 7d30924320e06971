{{ config(materialized='view') }}
select id, zone, fare from {{ source('raw', 'trips') }} where fare is not null
