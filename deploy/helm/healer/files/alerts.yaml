groups:
  - name: healer
    rules:
      - alert: HealerDown
        expr: absent(healer_leader)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No healer answers Prometheus
          description: Nothing is being watched or repaired. Look at healer's pods.
      - alert: HealerNoCompletePass
        # The timestamp is absent until a first pass completes, which must alert too.
        expr: >-
          count by (namespace) (healer_leader)
          unless on (namespace) (time() - healer_last_complete_pass_timestamp_seconds < 300)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer is not completing its passes
          description: No replica leads, a source cannot be read, or a step keeps failing. Run `healer doctor`.
      - alert: HealerSourceDown
        expr: max by (namespace, source) (healer_source_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer cannot read or trust {{ $labels.source }}
          description: It repairs nothing that depends on this source. Run `healer doctor`.
      - alert: HealerPolicyRejected
        expr: max by (namespace) (healer_policy_rejected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: healer refused its new policy
          description: The last good one stays in force, but a restarted pod will not start. The log names the line.
      - alert: HealerBreakerOpen
        expr: max by (namespace, scope) (healer_breakers_open) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Too many machines of one {{ $labels.scope }} are unhealthy at once
          description: healer has stopped disrupting them, because they probably share a cause. Run `healer report`.
      - alert: HealerStepsFailing
        expr: max by (namespace, rule) (healer_findings{outcome="failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Repairs by {{ $labels.rule }} keep failing
          description: Run `healer status` for the step and its error.
      - alert: HealerFindingBlocked
        expr: >-
          max by (namespace, rule) (healer_findings{outcome="blocked"}) > 0
          unless on (namespace) healer_paused == 1
        for: 2h
        labels: {severity: info}
        annotations:
          summary: A finding of {{ $labels.rule }} has been held back for two hours
          description: Run `healer report`, which says what holds it and what would lift that.
      - alert: HealerFindingNeedsAPerson
        expr: sum by (namespace, rule) (healer_findings{outcome=~"reported|planned"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.rule }} has found something that healer is not allowed to repair"
          description: The rule only reports, or this is a dry run. Run `healer report`.
      - alert: HealerBudgetSpent
        expr: min by (namespace) (healer_budget_left{limit="hourly"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer has no disruptions left for this hour
          description: Machines are failing faster than the policy lets it replace them. Run `healer status`.
      - alert: HealerPausedForLong
        expr: max by (namespace) (healer_paused) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: healer has been paused for twelve hours
          description: Run `healer status` for the reason, and `healer resume` if it has passed.
