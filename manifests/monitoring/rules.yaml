# Prometheus rules for lease-identity. Runbooks: docs/alerts.md. Series: docs/metrics.md.
# Edit the rules only here. Then run manifests/components/monitoring/generate.sh.
#
# With enforcedNamespaceLabel, the Prometheus Operator sets `namespace` in every selector and on
# every result. So a match between a recorded series and an aggregation needs `on (...)`.
groups:
  # One rule group, so that each rule sees what the rules above it recorded in the same round.
  - name: lease-identity
    # The SLO alerts count samples: 144 samples are 5% of a day.
    interval: 30s
    rules:
      # Does the group have a current view?

      - record: group:lease_identity_viewers:count
        expr: count by (lease_namespace, lease_group) (lease_identity_view_current)

      - record: group:lease_identity_discovered:bool
        expr: max by (lease_namespace, lease_group) (lease_identity_discovered)

      # With -A, this has no labels.
      - record: namespace:lease_identity_all_groups_viewers:count
        expr: count by (lease_namespace) (lease_identity_all_groups_current)

      # 1: a holder in this namespace is renewing. 0: all holders that try to renew are failing.
      # Absent: no holder is trying to renew.
      - record: namespace:lease_identity_renewing:bool
        expr: |
          max by (lease_namespace) (lease_identity_holder_state{state="holding"})
          and on (lease_namespace) (lease_identity_holder_state{state=~"holding|failing"} == 1)

      # To `observe`, refused renewals look like dead holders. So if no Lease of a group is on
      # time, its view counts as not current while all holders in its namespace, or all holders
      # everywhere, fail to renew. The real apiservers do not need this check: one of them
      # answered, so a count of 0 is never correct.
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
          or on (lease_namespace, lease_group)
          (max by (lease_namespace, lease_group) (lease_identity_view_current) == bool 0)

      # The counts. While the group has no current view, they are absent, and so are the series
      # that are computed from them.

      - record: group:lease_identity_leases:max
        expr: |
          max by (lease_namespace, lease_group, state) (lease_identity_leases)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      # Release 0.2 does not export lease_identity_live_members.
      - record: group:lease_identity_live:max
        expr: |
          (
            max by (lease_namespace, lease_group) (lease_identity_live_members)
            or max by (lease_namespace, lease_group) (lease_identity_leases{state="live"})
          )
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      # While a change of --expected rolls out, old and new pods differ. Either may be correct.
      - record: group:lease_identity_expected:min
        expr: min by (lease_namespace, lease_group) (lease_identity_expected_members)

      - record: group:lease_identity_expected:max
        expr: max by (lease_namespace, lease_group) (lease_identity_expected_members_max)

      - record: group:lease_identity_versions:max
        expr: |
          max by (lease_namespace, lease_group) (lease_identity_versions)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      - record: group:lease_identity_enough_live:bool
        expr: |
          (group:lease_identity_live:max >= bool group:lease_identity_expected:min)
          or (group:lease_identity_live:max > bool 0)

      # Requirements. Only a group that has a record has these.

      - record: group:lease_identity_unmet:max
        expr: |
          max by (lease_namespace, lease_group) (lease_identity_unmet_members)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      - record: group:lease_identity_requirements_readable:bool
        expr: max by (lease_namespace, lease_group) (lease_identity_requirements_readable)

      # Keys. Only a group whose members take keys has this.

      # A member knows the exact time. The other instances round it down, so the highest is best.
      - record: group:lease_identity_unowned_keys_seconds:max
        expr: |
          max by (lease_namespace, lease_group) (lease_identity_unowned_keys_seconds)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      # Missing pods. These need --pods.

      - record: group:lease_identity_missing_pods:max
        expr: |
          max by (lease_namespace, lease_group, reason) (lease_identity_missing_pods)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      # If the scrape target has its own label `pod`, ours arrives as `exported_pod`.
      # The value is the time, so that a pod's latest reason is the one with the highest value.
      - record: pod:lease_identity_missing:timestamp
        expr: |
          max by (lease_namespace, lease_group, pod, reason) (
            label_replace(lease_identity_missing_pod_info, "pod", "$1", "exported_pod", "(.+)")
          ) * time()
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      # Keeps its first value for as long as the pod is missing, whatever the reason. It also keeps
      # it for 5 minutes while a pod in a crash loop runs, or while the pods are not known.
      - record: pod:lease_identity_missing_since:timestamp
        expr: |
          (
            pod:lease_identity_missing_since:timestamp
            or max without (reason) (pod:lease_identity_missing:timestamp)
          )
          and ignoring (reason) (
            pod:lease_identity_missing:timestamp
            or (
              max_over_time(pod:lease_identity_missing:timestamp[5m])
              and ignoring (reason)
              max_over_time(pod:lease_identity_missing:timestamp{reason=~"CrashLoopBackOff|OOMKilled|Refused"}[10m])
            )
            or (
              max_over_time(pod:lease_identity_missing:timestamp[5m])
              unless on (lease_namespace, lease_group) group:lease_identity_missing_pods:max
            )
          )

      # Crash loops. A pod in a crash loop may be live in each run, which must not end an alert.
      # Refused counts as a crash: that pod also restarts, and has a Lease for a moment in each run.

      # The live count, while it is too low and a pod is missing because it crashed.
      - record: group:lease_identity_live_in_crash:max
        expr: |
          (
            label_replace(group:lease_identity_live:max < group:lease_identity_expected:min, "below", "expected", "", "")
            or label_replace(group:lease_identity_live:max == 0, "below", "one", "", "")
          )
          and on (lease_namespace, lease_group)
          (group:lease_identity_missing_pods:max{reason=~"CrashLoopBackOff|OOMKilled|Refused"} > 0)

      # The latest of those counts, while there is a loop. One crash of 2 minutes gives 4 samples.
      # Once it has begun, fewer samples keep it going, or it would flap around that limit.
      - record: group:lease_identity_live_in_crash_loop:last
        expr: |
          last_over_time(group:lease_identity_live_in_crash:max[10m])
          and (
            (count_over_time(group:lease_identity_live_in_crash:max[10m]) > 4)
            or (
              group:lease_identity_live_in_crash_loop:last
              and count_over_time(group:lease_identity_live_in_crash:max[5m])
            )
          )

      # The pods that a summary names, each with one reason. In a loop, a crash says more than Starting.
      - record: pod:lease_identity_to_name:timestamp
        expr: |
          topk by (lease_namespace, lease_group, pod) (
            1,
            pod:lease_identity_missing:timestamp{reason!="Starting"}
            or ignoring (reason) (
              max_over_time(pod:lease_identity_missing:timestamp{reason=~"CrashLoopBackOff|OOMKilled|Refused"}[10m])
              and on (lease_namespace, lease_group) group:lease_identity_live_in_crash_loop:last
            )
            or ignoring (reason) pod:lease_identity_missing:timestamp
          )

      # Is a scale-up or a rollout making progress?

      - record: group:lease_identity_last_join:max
        expr: max by (lease_namespace, lease_group) (lease_identity_last_join_timestamp_seconds)

      - record: group:lease_identity_last_loss:max
        expr: max by (lease_namespace, lease_group) (lease_identity_last_loss_timestamp_seconds)

      # Present if, within 5 minutes: a member joined; or the live count reached a new high; or the
      # expected count rose and the earlier members are all there; or the group was created.
      # But not if a member crashed in that time, and nobody has joined since. And not while crashes
      # keep the count too low: a member that releases its Lease when it crashes leaves no loss.
      - record: group:lease_identity_progressing:bool
        expr: |
          (
            (group:lease_identity_last_join:max > min_over_time(group:lease_identity_last_join:max[5m]))
            or (group:lease_identity_live:max > max_over_time(group:lease_identity_live:max[5m] offset 5m))
            or (
              (group:lease_identity_expected:min > min_over_time(group:lease_identity_expected:min[5m]))
              and (group:lease_identity_live:max >= min_over_time(group:lease_identity_expected:min[5m]))
            )
            or (
              (group:lease_identity_viewers:count unless group:lease_identity_viewers:count offset 5m)
              and group:lease_identity_discovered:bool
              and on () (namespace:lease_identity_all_groups_viewers:count offset 5m)
            )
          ) * 0 + 1
          unless (
            group:lease_identity_last_loss:max
            unless (group:lease_identity_last_loss:max < group:lease_identity_last_join:max)
            unless (group:lease_identity_last_loss:max == group:lease_identity_last_loss:max offset 5m)
          )
          unless ignoring (below) (
            group:lease_identity_live_in_crash:max or group:lease_identity_live_in_crash_loop:last
          )

      # The two SLOs of KEP-1965.

      - record: group:lease_identity_count_sli:bool
        expr: |
          (group:lease_identity_live:max >= bool group:lease_identity_expected:min)
          * (group:lease_identity_live:max <= bool group:lease_identity_expected:max)

      - record: group:lease_identity_count_sli:avg1d
        expr: avg_over_time(group:lease_identity_count_sli:bool[1d])

      # Divided by the expected count, so that the old Lease of a replaced member has no effect.
      # At most 1, so that extra members at one time do not hide missing members at another.
      - record: group:lease_identity_freshness_sli:ratio
        expr: |
          clamp_max(
            max by (lease_namespace, lease_group) (lease_identity_on_time_leases)
            / on (lease_namespace, lease_group) (group:lease_identity_expected:min > 0),
            1
          )
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)

      - record: group:lease_identity_freshness_sli:avg1d
        expr: avg_over_time(group:lease_identity_freshness_sli:ratio[1d])

      # Every alert gets the label `namespace`, by which Alertmanager finds the team. It is set in
      # the expression: with a template under `labels`, some versions of Prometheus (from 2.53)
      # forget at a restart how long an alert has been active.
      # A namespace that is written out stands for that of the install. An install replaces it.
      # The Operator does not rewrite a query in a summary. It may see the series of several
      # installs, so it aggregates.

      # Members.

      - alert: LeaseIdentityMembersMissing
        expr: |
          label_replace(
            (
              (group:lease_identity_live:max < group:lease_identity_expected:min)
              unless group:lease_identity_progressing:bool
            )
            or (
              (
                max without (below) (group:lease_identity_live_in_crash_loop:last{below="expected"})
                < group:lease_identity_expected:min
              )
              and group:lease_identity_live:max
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        # With a minute to become stale, a scrape and an evaluation, it fires within 5 minutes.
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has {{ $value }} live of
            {{ range printf "min(group:lease_identity_expected:min{lease_namespace=%q, lease_group=%q})"
            $labels.lease_namespace $labels.lease_group | query }}{{ .Value }}{{ end }}
            expected members.{{ with printf
            "topk(5, max by (pod, reason) (pod:lease_identity_to_name:timestamp{lease_namespace=%q, lease_group=%q}))"
            $labels.lease_namespace $labels.lease_group | query | sortByLabel "pod" }}
            Missing: {{ range $i, $each := . }}{{ if $i }}, {{ end }}{{ $each.Labels.pod }}
            ({{ $each.Labels.reason }}){{ end }}.{{ end }}
          description: A member has crashed, cannot start, fails its probe or cannot reach the API.
          runbook: docs/alerts.md#leaseidentitymembersmissing
          runbook_url: docs/alerts.md#leaseidentitymembersmissing

      - alert: LeaseIdentityMembersUnexpected
        # While new holders keep appearing, the extra members come from a rolling update.
        expr: |
          label_replace(
            (group:lease_identity_live:max > group:lease_identity_expected:max)
            unless on (lease_namespace, lease_group) (
              lease_identity_holder_state{state="holding"}
              unless lease_identity_holder_state{state="holding"} offset 10m
            )
            unless (group:lease_identity_last_join:max > min_over_time(group:lease_identity_last_join:max[10m])),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has {{ $value }} live members,
            more than the
            {{ range printf "max(group:lease_identity_expected:max{lease_namespace=%q, lease_group=%q})"
            $labels.lease_namespace $labels.lease_group | query }}{{ .Value }}{{ end }}
            expected.
          description: An extra copy is running, a rollout is stuck, or --expected is out of date.
          runbook: docs/alerts.md#leaseidentitymembersunexpected
          runbook_url: docs/alerts.md#leaseidentitymembersunexpected

      - alert: LeaseIdentityNoLiveMembers
        # A group that starts from nothing gets time to start. A group that had members does not.
        # A discovered group that was removed on purpose stays until its last Lease is collected.
        # Its expected count is absent, but so is that of a group whose controller we do not read.
        # Only the second has pods that should run.
        expr: |
          label_replace(
            (
              (
                (group:lease_identity_live:max == 0)
                unless (
                  group:lease_identity_progressing:bool
                  and (
                    (max_over_time(group:lease_identity_live:max[5m]) == 0)
                    or (min_over_time(group:lease_identity_expected:min[5m]) == 0)
                  )
                )
                unless (
                  (group:lease_identity_discovered:bool unless group:lease_identity_expected:min)
                  unless (group:lease_identity_last_loss:max unless last_over_time(group:lease_identity_expected:min[6h]))
                  unless ignoring (reason) (group:lease_identity_missing_pods:max{reason!="Terminating"} > 0)
                  unless on () (max(lease_identity_workloads_current) == 0)
                )
              )
              or (
                max without (below) (group:lease_identity_live_in_crash_loop:last{below="one"})
                and (group:lease_identity_live:max > 0)
              )
            )
            unless (group:lease_identity_expected:min == 0)
            unless on (lease_namespace, lease_group) (lease_identity_stopped == 1),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has 0 live members.{{ with printf
            "topk(5, max by (pod, reason) (pod:lease_identity_to_name:timestamp{lease_namespace=%q, lease_group=%q}))"
            $labels.lease_namespace $labels.lease_group | query | sortByLabel "pod" }}
            Missing: {{ range $i, $each := . }}{{ if $i }}, {{ end }}{{ $each.Labels.pod }}
            ({{ $each.Labels.reason }}){{ end }}.{{ end }}
          description: The Leases can be read, but no Lease in this group is being renewed.
          runbook: docs/alerts.md#leaseidentitynolivemembers
          runbook_url: docs/alerts.md#leaseidentitynolivemembers

      - alert: LeaseIdentityRolloutStuck
        # One alert for each pod. It begins only while the pod is missing, and then goes on through
        # the runs of a crash loop and through a short drop of the count. With `for: 15m`, it would
        # also begin for a crash loop that was fixed a few minutes ago.
        expr: |
          label_replace(
            (pod:lease_identity_missing_since:timestamp == pod:lease_identity_missing_since:timestamp offset 15m)
            and on (lease_namespace, lease_group, pod) (
              (
                pod:lease_identity_missing:timestamp
                and on (lease_namespace, lease_group) (min_over_time(group:lease_identity_enough_live:bool[2m]) == 1)
              )
              or (
                ALERTS{alertname="LeaseIdentityRolloutStuck"}
                and on (lease_namespace, lease_group) (max_over_time(group:lease_identity_enough_live:bool[2m]) == 1)
              )
            )
            unless on (lease_namespace, lease_group) group:lease_identity_live_in_crash_loop:last,
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has enough live members, but
            {{ $labels.pod }}{{ range printf "lease_namespace=%q, lease_group=%q, pod=%q"
            $labels.lease_namespace $labels.lease_group $labels.pod | printf
            "topk(1, max_over_time(pod:lease_identity_missing:timestamp{%[1]s, reason!='Starting'}[10m]))
            or on () topk(1, max_over_time(pod:lease_identity_missing:timestamp{%[1]s}[10m]))"
            | query }} ({{ .Labels.reason }}){{ end }} has been missing for over 15 minutes.
          description: A new pod cannot start or keeps crashing, or an old pod does not go away.
          runbook: docs/alerts.md#leaseidentityrolloutstuck
          runbook_url: docs/alerts.md#leaseidentityrolloutstuck

      - alert: LeaseIdentityVersionSkew
        # A short time with no count must not start the hour again.
        expr: |
          label_replace(
            (last_over_time(group:lease_identity_versions:max[10m]) > 1)
            and group:lease_identity_viewers:count,
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has run {{ $value }} versions
            for over an hour.
          description: A rollout is stuck or paused, or an old copy is still running.
          runbook: docs/alerts.md#leaseidentityversionskew
          runbook_url: docs/alerts.md#leaseidentityversionskew

      - alert: LeaseIdentityRequirementsNotMet
        # It begins only while there is a count, and then goes on through 5 minutes with none.
        # Otherwise a refused member that was seen once, just before a gap, would fire it.
        expr: |
          label_replace(
            (last_over_time(group:lease_identity_unmet:max[5m]) > 0)
            and on (lease_namespace, lease_group) (
              group:lease_identity_unmet:max
              or ALERTS{alertname="LeaseIdentityRequirementsNotMet", alertstate="firing"}
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        # A refused member has a Lease for some milliseconds. With one scrape a minute, 4 scrapes
        # in a row would have to see one.
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} has {{ $value }} live member(s)
            that do not meet its requirements.
          description: >-
            An old version may be running after a migration, and may damage data. lease-identity
            does not stop it.
          runbook: docs/alerts.md#leaseidentityrequirementsnotmet
          runbook_url: docs/alerts.md#leaseidentityrequirementsnotmet

      - alert: LeaseIdentityRequirementsUnreadable
        # Like the alert above, it goes on through 5 minutes in which the record is not known.
        expr: |
          label_replace(
            (last_over_time(group:lease_identity_requirements_readable:bool[5m]) == 0)
            and on (lease_namespace, lease_group) (
              group:lease_identity_requirements_readable:bool
              or ALERTS{alertname="LeaseIdentityRequirementsUnreadable", alertstate="firing"}
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            The requirements of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} are not
            readable.
          description: >-
            No new member can start. The record was edited by hand, or a newer release wrote it.
          runbook: docs/alerts.md#leaseidentityrequirementsunreadable
          runbook_url: docs/alerts.md#leaseidentityrequirementsunreadable

      - alert: LeaseIdentityKeysUnowned
        # The longest normal time is 4.5 intervals, in an upgrade from 0.2.
        # Like the alerts above, it goes on through 5 minutes in which the time is not known.
        expr: |
          label_replace(
            (last_over_time(group:lease_identity_unowned_keys_seconds:max[5m]) > 60)
            and on (lease_namespace, lease_group) (
              group:lease_identity_unowned_keys_seconds:max
              or ALERTS{alertname="LeaseIdentityKeysUnowned", alertstate="firing"}
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            Some keys of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} have had no owner
            for {{ $value | humanizeDuration }}.
          description: >-
            The work for these keys has stopped. Usually the members cannot read or write the
            group's roster. Their log has the cause.
          runbook: docs/alerts.md#leaseidentitykeysunowned
          runbook_url: docs/alerts.md#leaseidentitykeysunowned

      # There are no counts, so the alerts about members cannot fire.

      - alert: LeaseIdentityDown
        # Per group. Otherwise the instances of one group would hide the loss of another group's.
        # A group was removed on purpose if it was scaled to 0 first, or if it was discovered. In
        # that case, it is the loss of the instances that discover groups that fires.
        # One team's alert must not hide another's, so the cases are joined on the namespace.
        expr: |
          label_replace(
            max_over_time(group:lease_identity_viewers:count[6h])
            unless group:lease_identity_viewers:count
            unless (last_over_time(group:lease_identity_expected:max[6h]) == 0)
            unless last_over_time(group:lease_identity_discovered:bool[6h]),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
          or on (namespace) label_replace(
            label_replace(
              label_replace(
                max_over_time(namespace:lease_identity_all_groups_viewers:count[6h])
                unless namespace:lease_identity_all_groups_viewers:count
                unless on () namespace:lease_identity_all_groups_viewers:count{lease_namespace=""},
                "lease_group", "*", "", ""
              )
              or on (lease_namespace) absent(up{job="lease-identity"} == 1),
              "namespace", "kube-apiserver-lease", "", ""
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if not $labels.lease_group }}0 instances of job lease-identity are
            scraped.{{ else }}0 instances that count
            {{ or $labels.lease_namespace "*" }}/{{ $labels.lease_group }} are scraped, down from
            {{ $value }}.{{ end }}
          description: >-
            The instances are gone, or Prometheus cannot reach them. No alert about members can
            fire.
          runbook: docs/alerts.md#leaseidentitydown
          runbook_url: docs/alerts.md#leaseidentitydown

      - alert: LeaseIdentityBlind
        expr: |
          label_replace(
            group:lease_identity_viewers:count and (group:lease_identity_blind:bool == 1),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            0 of {{ $value }} instances can count
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }}.
          description: >-
            No instance has a current view. The API may be down, or may refuse reads or writes.
            The members may still be alive.
          runbook: docs/alerts.md#leaseidentityblind
          runbook_url: docs/alerts.md#leaseidentityblind

      - alert: LeaseIdentityIncomplete
        # Not while every group is without a count: LeaseIdentityBlind already reports an outage.
        expr: |
          label_replace(
            label_replace(
              (
                (max by (lease_namespace) (lease_identity_all_groups_current) == 0)
                or (max by (lease_namespace) (lease_identity_workloads_current) == 0)
              )
              unless on (lease_namespace) (min by (lease_namespace) (group:lease_identity_blind:bool) == 1)
              unless on () (min(group:lease_identity_blind:bool) == 1),
              "namespace", "kube-apiserver-lease", "", ""
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Some groups or expected counts in {{ or $labels.lease_namespace "the cluster" }} are
            not known.
          description: >-
            The workloads or the Leases cannot be read, or there are more groups than the limit.
            Members may be missing without an alert.
          runbook: docs/alerts.md#leaseidentityincomplete
          runbook_url: docs/alerts.md#leaseidentityincomplete

      # Holders. An alert about one pod keeps the namespace of its scrape target, if there is one.
      # With enforcedNamespaceLabel, both selectors of a pair find the same series. So `or` ignores
      # the namespace.

      - alert: LeaseIdentityRenewalFailing
        # Not while the group has no current view: an outage fires one alert, not one per holder.
        expr: |
          sum without (result) (
            increase(lease_identity_renewals_total{result="failure", namespace!=""}[5m])
            or ignoring (namespace) label_replace(
              increase(lease_identity_renewals_total{result="failure", namespace=""}[5m]),
              "namespace", "$1", "lease_namespace", "(.+)"
            )
          ) > 0
          and ignoring (state, namespace) (lease_identity_holder_state{state="failing"} == 1)
          unless on (lease_namespace, lease_group) (group:lease_identity_blind:bool == 1)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.pod $labels.instance }} cannot renew its Lease in
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }}:
            {{ $value | printf "%.0f" }} failures in 5 minutes.
          description: >-
            The process is running, but does not count as live. Its log has the response from the
            API.
          runbook: docs/alerts.md#leaseidentityrenewalfailing
          runbook_url: docs/alerts.md#leaseidentityrenewalfailing

      - alert: LeaseIdentityNameConflict
        expr: |
          max without (state) (
            lease_identity_holder_state{state="displaced", namespace!=""}
            or ignoring (namespace) label_replace(
              lease_identity_holder_state{state="displaced", namespace=""},
              "namespace", "$1", "lease_namespace", "(.+)"
            )
          ) == 1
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
          runbook_url: docs/alerts.md#leaseidentitynameconflict

      - alert: LeaseIdentityLeaseLost
        # A holder that could not reach the API was often not scraped either, and increase()
        # misses a change during that gap. It is still needed for a counter that was reset.
        expr: |
          label_replace(
            sum by (lease_namespace, lease_group) (
              (
                lease_identity_recreations_total - (
                  last_over_time(lease_identity_recreations_total[1d] offset 15m)
                  or lease_identity_recreations_total * 0
                ) > 0
              )
              or (round(increase(lease_identity_recreations_total[15m])) > 0)
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            Running members of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} lost
            {{ $value }} Lease(s) in 15 minutes.
          description: >-
            Each member created its Lease again. Something deleted the Lease, or its holder did
            not renew it for longer than the lease duration.
          runbook: docs/alerts.md#leaseidentityleaselost
          runbook_url: docs/alerts.md#leaseidentityleaselost

      - alert: LeaseIdentityClockSkew
        expr: |
          (
            lease_identity_clock_offset_seconds{namespace!=""}
            or ignoring (namespace) label_replace(
              label_replace(
                lease_identity_clock_offset_seconds{namespace=""},
                "namespace", "kube-apiserver-lease", "", ""
              ),
              "namespace", "$1", "lease_namespace", "(.+)"
            )
          )
          and ignoring (namespace) (abs(lease_identity_clock_offset_seconds) > 5)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The clock of {{ or $labels.pod $labels.instance }}{{ if $labels.lease_group }} in
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }}{{ end }} is
            {{ $value | printf "%+.0f" }} s from the API server's.
          description: >-
            This misleads all software that reads renewTime, including kubectl. Check time
            synchronization.
          runbook: docs/alerts.md#leaseidentityclockskew
          runbook_url: docs/alerts.md#leaseidentityclockskew

      # Collection.

      - alert: LeaseIdentityCollectionStuck
        # Only if a collector is meant to delete. With --gc dry-run a collector is also active,
        # but it can be recognised because it counts each due Lease as dry_run.
        expr: |
          label_replace(
            (max by (lease_namespace, lease_group) (lease_identity_max_overdue_seconds) > 300)
            and on (lease_namespace, lease_group) (
              (lease_identity_gc_active == 1)
              unless ignoring (result) (lease_identity_gc_deletions_total{result="dry_run"} > 0)
            ),
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            A Lease of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} expired
            {{ $value | humanizeDuration }} ago and is still there.
          description: Deletions are refused, or a finalizer blocks the deletion.
          runbook: docs/alerts.md#leaseidentitycollectionstuck
          runbook_url: docs/alerts.md#leaseidentitycollectionstuck

      # The SLOs. The bad samples must add up to 5% of a whole day. Otherwise, with only one hour
      # of history, a single rollout would miss the target.

      - alert: LeaseIdentityCountSLOMissed
        expr: |
          label_replace(
            (group:lease_identity_count_sli:avg1d < 0.95)
            and (
              (1 - group:lease_identity_count_sli:avg1d)
              * count_over_time(group:lease_identity_count_sli:bool[1d]) > 144
            )
            and group:lease_identity_expected:min,
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.lease_namespace }}/{{ $labels.lease_group }} had its expected count
            for {{ $value | humanizePercentage }} of the last day; the target is 95%.
          description: The live count was too low or too high for more than 72 minutes in total.
          runbook: docs/alerts.md#leaseidentitycountslomissed
          runbook_url: docs/alerts.md#leaseidentitycountslomissed

      - alert: LeaseIdentityFreshnessSLOMissed
        expr: |
          label_replace(
            (group:lease_identity_freshness_sli:avg1d < 0.95)
            and (
              (1 - group:lease_identity_freshness_sli:avg1d)
              * count_over_time(group:lease_identity_freshness_sli:ratio[1d]) > 144
            )
            and group:lease_identity_expected:min,
            "namespace", "$1", "lease_namespace", "(.+)"
          )
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            The Leases of {{ $labels.lease_namespace }}/{{ $labels.lease_group }} were on time
            for {{ $value | humanizePercentage }} of the last day; the target is 95%.
          description: Renewals are slow or failing, or members were missing.
          runbook: docs/alerts.md#leaseidentityfreshnessslomissed
          runbook_url: docs/alerts.md#leaseidentityfreshnessslomissed
