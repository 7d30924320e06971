sources:
  - name: raw
    schema: "{{ env_var('SOURCE') }}"
    tables:
      - name: trips

models:
  - name: paid
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: zone
        data_tests:
          - relationships:
              arguments: { to: "ref('zones')", field: zone }
