icesql:
  target: test
  outputs:
    test:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PORT') | as_number }}"
      user: icesql
      password: "{{ env_var('PASSWORD') }}"
      dbname: local
      schema: "{{ env_var('SOURCE') }}_marts"
      threads: 2
