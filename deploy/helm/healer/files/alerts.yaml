groups:
  - name: healer
    rules:
      - alert: HealerPodsHeld
        expr: max by (cluster, namespace, pool) (healer_held_pods) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          # The pod's name is looked up here, because as a label it would restart the alert whenever it changed.
          summary: >-
            {{ with printf "healer_first_held_pod{cluster=%q,namespace=%q,pool=%q}" $labels.cluster $labels.namespace
            $labels.pool | query }}{{ . | first | label "name" }}{{ else }}A pod{{ end }} is down
            {{- if gt $value 1.0 }}, with others: {{ $value }} in all{{ end }}
            {{- with $labels.pool }} (pool {{ . }}){{ end }}
          description: A sick machine holds it. Run `healer report`, which gives the command that gets it back.
          runbook_url: docs/runbook.md#healerpodsheld
      - alert: HealerCannotScale
        expr: max by (cluster, namespace, pool, rule) (healer_cannot_scale) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Karpenter cannot launch nodes{{ with $labels.pool }} in pool {{ . }}{{ end }} ({{ $labels.rule }})
          description: Run `healer report`, which gives the cause and the fix.
          runbook_url: docs/runbook.md#healercannotscale
      - alert: HealerNoticesUnsent
        expr: max by (cluster, namespace) (healer_notifications_unsent) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer cannot deliver its notices
          description: A webhook is down, or its variable is not set. The log says which.
          runbook_url: docs/runbook.md#healernoticesunsent
      - alert: HealerDown
        # In a Prometheus that many clusters share, one cluster's healer is missed for a day after it was last seen.
        expr: >-
          (count by (cluster) (max_over_time(healer_leader[1d])) unless count by (cluster) (healer_leader))
          or absent(max_over_time(healer_leader[1d]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No healer answers Prometheus
          description: Nothing is being watched or repaired. Look at healer's pods.
          runbook_url: docs/runbook.md#healerdown
      - alert: HealerNoCompletePass
        # The timestamp is absent until a first pass completes, which must alert too.
        expr: >-
          count by (cluster, namespace) (healer_leader)
          unless on (cluster, namespace) (time() - healer_last_complete_pass_timestamp_seconds < 300)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer is not completing its passes
          description: No replica leads, a source cannot be read, or a step keeps failing. Run `healer doctor`.
          runbook_url: docs/runbook.md#healernocompletepass
      - alert: HealerSourceDown
        expr: max by (cluster, namespace, source) (healer_source_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer cannot read or trust {{ $labels.source }}
          description: It repairs nothing that depends on this source. Run `healer doctor`.
          runbook_url: docs/runbook.md#healersourcedown
      - alert: HealerPolicyRejected
        expr: max by (cluster, namespace) (healer_policy_rejected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: healer refused its new policy
          description: The last good one stays in force, but a restarted pod will not start. The log names the line.
          runbook_url: docs/runbook.md#healerpolicyrejected
      - alert: HealerBreakerOpen
        expr: >-
          max by (cluster, namespace, scope, pool) (healer_pool_breaker_open) > 0
          or on (cluster, namespace, scope) max by (cluster, namespace, scope) (healer_breakers_open) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Too many machines of one {{ $labels.scope }} are unhealthy at once
          description: healer has stopped replacing them, because they probably share a cause. Run `healer report`.
          runbook_url: docs/runbook.md#healerbreakeropen
      - alert: HealerStepsFailing
        expr: >-
          max by (cluster, namespace, rule, pool) (healer_pool_findings{outcome="failed"}) > 0
          or on (cluster, namespace, rule) max by (cluster, namespace, rule) (healer_findings{outcome="failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Repairs by {{ $labels.rule }} keep failing
          description: Run `healer status` for the step and its error.
          runbook_url: docs/runbook.md#healerstepsfailing
      - alert: HealerFindingBlocked
        expr: >-
          (max by (cluster, namespace, rule, pool) (healer_pool_findings{outcome="blocked"}) > 0
          or on (cluster, namespace, rule) max by (cluster, namespace, rule) (healer_findings{outcome="blocked"}) > 0)
          unless on (cluster, namespace) healer_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A finding of {{ $labels.rule }} has been held back for an hour
          description: Run `healer report`, which says what holds it and what would lift that.
          runbook_url: docs/runbook.md#healerfindingblocked
      - alert: HealerFindingNeedsAPerson
        expr: >-
          sum by (cluster, namespace, rule, pool) (healer_pool_findings{outcome=~"reported|planned"}) > 0
          or on (cluster, namespace, rule)
          sum by (cluster, namespace, rule) (healer_findings{outcome=~"reported|planned"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.rule }} has found something that healer is not allowed to repair"
          description: The rule only reports, or this is a dry run. Run `healer report`.
          runbook_url: docs/runbook.md#healerfindingneedsaperson
      - alert: HealerBudgetSpent
        expr: min by (cluster, namespace) (healer_budget_left{limit="hourly"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: healer may replace no more nodes this hour
          description: Machines are failing faster than the policy lets it replace them. Run `healer status`.
          runbook_url: docs/runbook.md#healerbudgetspent
      - alert: HealerPausedForLong
        expr: max by (cluster, namespace) (healer_paused) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: healer has been paused for twelve hours
          description: Run `healer status` for the reason, and `healer resume` if it has passed.
          runbook_url: docs/runbook.md#healerpausedforlong
