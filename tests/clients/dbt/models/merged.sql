{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
select id, fare from {{ ref('paid') }}
