# For promtool: deploy/check-alerts runs these. Each case lists every alert that fires, so that a stray one fails too.
rule_files: [../../deploy/helm/healer/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy leader and its standby raise nothing, though the standby's last pass is old
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer", pod="a"}', values: 1x180}
      - {series: 'healer_leader{namespace="healer", pod="b"}', values: 0x180}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer", pod="a"}', values: 0+60x180}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer", pod="b"}', values: 0x180}
      - {series: 'healer_policy_rejected{namespace="healer"}', values: 0x180}
      - {series: 'healer_paused{namespace="healer"}', values: 0x180}
      - {series: 'healer_held_pods{namespace="healer", pool="db"}', values: 0x171 1x8}
      - {series: 'healer_notifications_unsent{namespace="healer"}', values: 0x178 2x1}
      - {series: 'healer_source_up{namespace="healer", source="aws/us-east-1"}', values: 1x170 0x10}
      - {series: 'healer_breakers_open{namespace="healer", scope="pool"}', values: 0x180}
      - {series: 'healer_budget_left{namespace="healer", limit="hourly"}', values: 7x180}
      - {series: 'healer_budget_left{namespace="healer", limit="concurrent"}', values: 0x180}
      - {series: 'healer_findings{namespace="healer", rule="ghost-node", outcome="healed"}', values: 1x180}
      - {series: 'healer_findings{namespace="healer", rule="ghost-node", outcome="failed"}', values: 0x180}
    promql_expr_test:
      - expr: &firing count by (alertname, source, scope, rule, pool) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples: []

  - name: nothing is scraped
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="HealerDown"}', value: 1}]

  - name: no pass has ever completed
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x20}
      - {series: 'healer_source_up{namespace="healer", source="aws/us-east-1"}', values: 0x20}
      - {series: 'healer_source_up{namespace="healer", source="kubernetes/nodes"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HealerNoCompletePass"}', value: 1}
          - {labels: '{alertname="HealerSourceDown", source="aws/us-east-1"}', value: 1}

  - name: passes have stopped
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 0x40}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer"}', values: 0+60x10 600x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="HealerNoCompletePass"}', value: 1}]

  - name: only the standby has refused the policy
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x10}
      - {series: 'healer_policy_rejected{namespace="healer", pod="a"}', values: 0x10}
      - {series: 'healer_policy_rejected{namespace="healer", pod="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="HealerPolicyRejected"}', value: 1}]

  - name: a bad day
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x130}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer"}', values: 0+60x130}
      - {series: 'healer_paused{namespace="healer"}', values: 0x130}
      - {series: 'healer_breakers_open{namespace="healer", scope="zone"}', values: 1x130}
      - {series: 'healer_budget_left{namespace="healer", limit="hourly"}', values: 0x130}
      - {series: 'healer_findings{namespace="healer", rule="ghost-node", outcome="failed"}', values: 1x130}
      - {series: 'healer_findings{namespace="healer", rule="not-ready-node", outcome="blocked"}', values: 9x130}
      - {series: 'healer_findings{namespace="healer", rule="launch-loop", outcome="reported"}', values: 1x130}
    promql_expr_test:
      - expr: *firing
        eval_time: 121m
        exp_samples:
          - {labels: '{alertname="HealerBreakerOpen", scope="zone"}', value: 1}
          - {labels: '{alertname="HealerBudgetSpent"}', value: 1}
          - {labels: '{alertname="HealerStepsFailing", rule="ghost-node"}', value: 1}
          - {labels: '{alertname="HealerFindingBlocked", rule="not-ready-node"}', value: 1}
          - {labels: '{alertname="HealerFindingNeedsAPerson", rule="launch-loop"}', value: 1}

  - name: a pause explains what it blocks, until it looks forgotten
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x730}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer"}', values: 0+60x730}
      - {series: 'healer_paused{namespace="healer"}', values: 1x730}
      - {series: 'healer_findings{namespace="healer", rule="ghost-node", outcome="blocked"}', values: 1x730}
    promql_expr_test:
      - {expr: *firing, eval_time: 3h, exp_samples: []}
      - expr: *firing
        eval_time: 721m
        exp_samples: [{labels: '{alertname="HealerPausedForLong"}', value: 1}]

  - name: in a shared Prometheus, one cluster's healer goes silent while another's is well
    interval: 1m
    input_series:
      - {series: 'healer_leader{cluster="eu", namespace="healer"}', values: 1x30}
      - {series: 'healer_last_complete_pass_timestamp_seconds{cluster="eu", namespace="healer"}', values: 0+60x30}
      - {series: 'healer_leader{cluster="us", namespace="healer"}', values: 1x5 stale}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="HealerDown", cluster="us"}', value: 1}]

  - name: someone is down, a pool and then the cluster cannot scale, and nobody hears
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x70}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer"}', values: 0+60x70}
      - {series: 'healer_held_pods{namespace="healer", pool="db"}', values: 1x70}
      - {series: 'healer_held_pods{namespace="healer", pool="web"}', values: 0x70}
      - {series: 'healer_cannot_scale{namespace="healer", pool="gpu", rule="launch-loop"}', values: 1x70}
      - {series: 'healer_cannot_scale{namespace="healer", rule="missing-crd"}', values: _x10 1x60}
      - {series: 'healer_notifications_unsent{namespace="healer"}', values: 3x70}
      - {series: 'healer_first_held_pod{namespace="healer", pool="db", name="shop/orders-0"}', values: 1x70}
    alert_rule_test:
      - alertname: HealerPodsHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: healer, pool: db, severity: critical}
            exp_annotations:
              summary: shop/orders-0 is down (pool db)
              description: A sick machine holds it. Run `healer report`, which gives the command that gets it back.
              runbook_url: docs/runbook.md#healerpodsheld
    promql_expr_test:
      - expr: count by (alertname, pool, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="HealerCannotScale", pool="gpu", severity="critical"}', value: 1}]
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HealerPodsHeld", pool="db"}', value: 1}
          - {labels: '{alertname="HealerCannotScale", pool="gpu", rule="launch-loop"}', value: 1}
          - {labels: '{alertname="HealerCannotScale", rule="missing-crd"}', value: 1}
          - {labels: '{alertname="HealerNoticesUnsent"}', value: 1}

  - name: what concerns a pool names it, and fires once
    interval: 1m
    input_series:
      - {series: 'healer_leader{namespace="healer"}', values: 1x70}
      - {series: 'healer_last_complete_pass_timestamp_seconds{namespace="healer"}', values: 0+60x70}
      - {series: 'healer_breakers_open{namespace="healer", scope="pool"}', values: 1x70}
      - {series: 'healer_pool_breaker_open{namespace="healer", scope="pool", pool="db"}', values: 1x70}
      - {series: 'healer_findings{namespace="healer", rule="not-ready-node", outcome="blocked"}', values: 9x70}
      - {series: 'healer_pool_findings{namespace="healer", pool="db", rule="not-ready-node", outcome="blocked"}', values: 9x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="HealerBreakerOpen", scope="pool", pool="db"}', value: 1}
          - {labels: '{alertname="HealerFindingBlocked", rule="not-ready-node", pool="db"}', value: 1}
