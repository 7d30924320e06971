name: taxis
profile: icesql
flags:
  send_anonymous_usage_stats: false
