# Prometheus rules for lease-identity. Runbooks: docs/alerts.md. Series: docs/metrics.md.
# The one source: after an edit, run manifests/components/monitoring/generate.sh.
groups:
  # One group, so that each rule reads what those above it recorded in the same round.
  - name: lease-identity
    # The SLO alerts count samples: 144 of them are 5% of a day.
    interval: 30s
    rules:
      # Can the counts be believed?

      - record: group:lease_identity_viewers:count
        expr: count by (lease_namespace, lease_group) (lease_identity_view_current)

      # 1: a holder here is renewing. 0: those that try all fail. Absent: nobody tries.
      - record: namespace:lease_identity_renewing:bool
        expr: |
          max by (lease_namespace) (lease_identity_holder_state{state="holding"})
          and on (lease_namespace) (lease_identity_holder_state{state=~"holding|failing"} == 1)

      # `observe` takes refused renewals for dead holders. So a group with no Lease on time is
      # not believed while the holders in its namespace all fail, or the holders everywhere.
      # The real apiservers need no such witness: one of them answered, so 0 is never true.
      - record: group:lease_identity_writes_refused:bool
        expr: |
          (max by (lease_namespace, lease_group) (lease_identity_on_time_leases) == bool 0) == 1
          and on (lease_namespace, lease_group) (
            (group:lease_identity_viewers:count and on (lease_namespace) (namespace:lease_identity_renewing:bool == 0))
            or (group:lease_identity_viewers:count and on () (max(namespace:lease_identity_renewing:bool) == 0))
            or group:lease_identity_viewers:count{lease_namespace="kube-system", lease_group="kube-apiserver"}
          )

      - record: group:lease_identity_blind:bool
        expr: |
          group:lease_identity_writes_refused:bool
          or (max by (lease_namespace, lease_group) (lease_identity_view_current) == bool 0)

      # The counts. They are absent while the group is blind, and so is all that follows from them.

      - record: group:lease_identity_leases:max
        expr: |
          max by (lease_namespace, lease_group, state) (lease_identity_leases)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      - record: group:lease_identity_live:max
        expr: max without (state) (group:lease_identity_leases:max{state="live"})

      # Old and new pods disagree while a change of --expected rolls out. Either may be right.
      - record: group:lease_identity_expected:min
        expr: min by (lease_namespace, lease_group) (lease_identity_expected_members)

      - record: group:lease_identity_expected:max
        expr: max by (lease_namespace, lease_group) (lease_identity_expected_members)

      # The two SLOs of KEP-1965.

      - record: group:lease_identity_count_sli:bool
        expr: |
          (group:lease_identity_live:max >= bool group:lease_identity_expected:min)
          * (group:lease_identity_live:max <= bool group:lease_identity_expected:max)

      - record: group:lease_identity_count_sli:avg1d
        expr: avg_over_time(group:lease_identity_count_sli:bool[1d])

      # Over the expected count, so that a replaced member's leftover Lease does no harm.
      # Capped, so that a surge does not pay for a shortfall.
      - record: group:lease_identity_freshness_sli:ratio
        expr: |
          clamp_max(
            max by (lease_namespace, lease_group) (lease_identity_on_time_leases)
            / (group:lease_identity_expected:min > 0),
            1
          )
          unless (group:lease_identity_blind:bool == 1)

      - record: group:lease_identity_freshness_sli:avg1d
        expr: avg_over_time(group:lease_identity_freshness_sli:ratio[1d])

      # Members.

      - alert: LeaseIdentityMembersMissing
        expr: group:lease_identity_live:max < group:lease_identity_expected:min
        # With a minute to go stale, a scrape and an evaluation, this stays under 5 minutes.
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has {{ $value }} live of
            {{ range printf "group:lease_identity_expected:min{lease_namespace=%q, lease_group=%q}"
            $labels.lease_namespace $labels.lease_group | query }}{{ .Value }}{{ end }}
            expected members.
          description: A member has crashed, cannot start, fails its probe or cannot reach the API.
          runbook: docs/alerts.md#leaseidentitymembersmissing

      - alert: LeaseIdentityMembersUnexpected
        # While new holders keep appearing, the surplus is a rolling update's surge.
        expr: |
          (group:lease_identity_live:max > group:lease_identity_expected:max)
          unless on (lease_namespace, lease_group) (
            lease_identity_holder_state{state="holding"}
            unless lease_identity_holder_state{state="holding"} offset 10m
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has {{ $value }} live members,
            more than the
            {{ range printf "group:lease_identity_expected:max{lease_namespace=%q, lease_group=%q}"
            $labels.lease_namespace $labels.lease_group | query }}{{ .Value }}{{ end }}
            expected.
          description: A forgotten copy is running, a rollout is stuck, or --expected is out of date.
          runbook: docs/alerts.md#leaseidentitymembersunexpected

      - alert: LeaseIdentityNoLiveMembers
        expr: (group:lease_identity_live:max == 0) unless (group:lease_identity_expected:min == 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.lease_namespace }}/{{ $labels.lease_group }} has 0 live members."
          description: The Leases can be read, and none of this group's is being renewed.
          runbook: docs/alerts.md#leaseidentitynolivemembers

      # Nobody is counting, so the three above cannot fire.

      - alert: LeaseIdentityDown
        # Per group, or one group's instances would hide the loss of another's.
        expr: |
          (max_over_time(group:lease_identity_viewers:count[6h]) unless group:lease_identity_viewers:count)
          or on () absent(up{job="lease-identity"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if $labels.lease_group }}0 instances that count
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} are scraped, down from
            {{ $value }}.{{ else }}0 instances of job lease-identity are scraped.{{ end }}
          description: The instances are gone, or Prometheus cannot reach them. Nobody is counting.
          runbook: docs/alerts.md#leaseidentitydown

      - alert: LeaseIdentityBlind
        expr: group:lease_identity_viewers:count and (group:lease_identity_blind:bool == 1)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            0 of {{ $value }} instances can count
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }}.
          description: The API is down or refuses reads or writes. The members may well be alive.
          runbook: docs/alerts.md#leaseidentityblind

      # Holders.

      - alert: LeaseIdentityRenewalFailing
        # Not while the group is blind: an outage is one alert, not one per holder.
        expr: |
          (sum without (result) (increase(lease_identity_renewals_total{result="failure"}[5m])) > 0)
          and ignoring (state) (lease_identity_holder_state{state="failing"} == 1)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.pod $labels.instance }} cannot renew its Lease in
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }}:
            {{ $value | printf "%.0f" }} failures in 5 minutes.
          description: The process runs, but is not counted as live. Its log has the API's answer.
          runbook: docs/alerts.md#leaseidentityrenewalfailing

      - alert: LeaseIdentityNameConflict
        expr: max without (state) (lease_identity_holder_state{state="displaced"}) == 1
        # In a rolling update the old pod is displaced until it has been stopped.
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.pod $labels.instance }} has been displaced from its Lease in
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} for over 5 minutes.
          description: Two running processes have the same --stable-id, and count as one member.
          runbook: docs/alerts.md#leaseidentitynameconflict

      - alert: LeaseIdentityLeaseLost
        # A holder that was cut off was often not scraped either, and increase() cannot see across
        # that gap. It is here for a counter that restarted.
        expr: |
          sum by (lease_namespace, lease_group) (
            (
              lease_identity_recreations_total - (
                last_over_time(lease_identity_recreations_total[1d] offset 15m)
                or lease_identity_recreations_total * 0
              ) > 0
            )
            or (round(increase(lease_identity_recreations_total[15m])) > 0)
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            Running members of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} lost
            {{ $value }} Lease(s) in 15 minutes.
          description: >-
            Each made its Lease again. Something deleted it, or its holder was silent for longer
            than the lease duration.
          runbook: docs/alerts.md#leaseidentityleaselost

      - alert: LeaseIdentityClockSkew
        expr: lease_identity_clock_offset_seconds > 5 or lease_identity_clock_offset_seconds < -5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The clock of {{ or $labels.pod $labels.instance }} in
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} is
            {{ $value | printf "%+.0f" }} s from the API server's.
          description: This misleads whatever reads renewTime, kubectl included. Check time sync.
          runbook: docs/alerts.md#leaseidentityclockskew

      # Collection.

      - alert: LeaseIdentityCollectionStuck
        # Only where somebody means to delete: --gc dry-run is active too, and gives itself away
        # by counting the Lease that it leaves.
        expr: |
          (max by (lease_namespace, lease_group) (lease_identity_max_overdue_seconds) > 300)
          and on (lease_namespace, lease_group) (
            (lease_identity_gc_active == 1)
            unless ignoring (result) (lease_identity_gc_deletions_total{result="dry_run"} > 0)
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            A Lease of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} expired
            {{ $value | humanizeDuration }} ago and is still there.
          description: Deletions are refused, or a finalizer holds the Lease.
          runbook: docs/alerts.md#leaseidentitycollectionstuck

      # The SLOs. The shortfall must add up to 5% of a whole day: with one hour of history, one
      # rollout would otherwise miss the target.

      - alert: LeaseIdentityCountSLOMissed
        expr: |
          (group:lease_identity_count_sli:avg1d < 0.95)
          and (
            (1 - group:lease_identity_count_sli:avg1d)
            * count_over_time(group:lease_identity_count_sli:bool[1d]) > 144
          )
          and group:lease_identity_expected:min
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} had its expected count
            {{ $value | humanizePercentage }} of the last day; the target is 95%.
          description: The live count was too low or too high for over 72 minutes in all.
          runbook: docs/alerts.md#leaseidentitycountslomissed

      - alert: LeaseIdentityFreshnessSLOMissed
        expr: |
          (group:lease_identity_freshness_sli:avg1d < 0.95)
          and (
            (1 - group:lease_identity_freshness_sli:avg1d)
            * count_over_time(group:lease_identity_freshness_sli:ratio[1d]) > 144
          )
          and group:lease_identity_expected:min
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            The Leases of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} were on time
            {{ $value | humanizePercentage }} of the last day; the target is 95%.
          description: Renewals are slow or failing, or members were missing.
          runbook: docs/alerts.md#leaseidentityfreshnessslomissed
