{{ config(materialized='table') }}
select borough, count(*) as trips, sum(fare) as fares
from {{ ref('paid') }} join {{ ref('zones') }} using (zone)
group by 1
