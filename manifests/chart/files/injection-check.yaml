# A mutating policy cannot refuse with a reason, so this one does. It also reads workloads, because
# nobody sees what the API answers to a controller. lease_identity/inject/rules.py has the same rules.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lease-identity-injection-check
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, replicationcontrollers]
      operations: [CREATE, UPDATE]
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments, statefulsets, daemonsets, replicasets]
      operations: [CREATE, UPDATE]
    - apiGroups: [batch]
      apiVersions: [v1]
      resources: [jobs, cronjobs]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: asks-for-the-sidecar
    expression: |
      [dyn(object)].exists(it,
        it.spec.?jobTemplate.orValue(it).spec.?template.orValue(it)
          .?metadata.?labels[?'lease-identity/inject']
          .orValue(it.metadata.?labels[?'lease-identity/inject'].orValue('false')) != 'false')
  variables:
  - name: isPod
    expression: request.kind.kind == 'Pod'
  - name: pod
    expression: dyn(object).spec.?jobTemplate.orValue(dyn(object)).spec.?template.orValue(dyn(object))
  - name: oldPod
    expression: |
      dyn(oldObject).spec.?jobTemplate.orValue(dyn(oldObject)).spec.?template.orValue(dyn(oldObject))
  # Any other update must pass, or an older object could not lose a finalizer, or be scaled.
  - name: unchanged
    expression: |
      request.operation == 'UPDATE' &&
      object.metadata.?labels[?'lease-identity/inject'] ==
        oldObject.metadata.?labels[?'lease-identity/inject'] &&
      (variables.isPod
        ? variables.pod.spec.containers.map(c, c.image) ==
          variables.oldPod.spec.containers.map(c, c.image)
        : variables.pod == variables.oldPod)
  - name: labels
    expression: variables.pod.?metadata.?labels.orValue({})
  - name: annotations
    expression: variables.pod.?metadata.?annotations.orValue({})
  - name: group
    expression: string(variables.labels[?'lease-identity/group'].orValue(''))
  - name: serverName
    expression: |
      string(variables.annotations[?'lease-identity/server-container']
        .or(variables.annotations[?'kubectl.kubernetes.io/default-container'])
        .orValue(size(variables.pod.spec.containers) == 1
          ? variables.pod.spec.containers[0].name : variables.group)).trim()
  - name: servers
    expression: variables.pod.spec.containers.filter(c, c.name == variables.serverName)
  - name: probe
    expression: string(variables.annotations[?'lease-identity/probe'].orValue('')).trim()
  - name: readiness
    expression: |
      variables.probe == '' ? variables.servers.filter(c, has(c.readinessProbe))
        .map(c, c.readinessProbe) : []
  - name: port
    expression: string(variables.annotations[?'lease-identity/port'].orValue('11965')).trim()
  - name: args
    expression: string(variables.annotations[?'lease-identity/args'].orValue('')).trim()
  - name: tag
    expression: |
      string(variables.servers[0].?image.orValue('')).split('@')[0].find(':[^:/]+$').replace(':', '')
  - name: version
    expression: |
      string(variables.annotations[?'lease-identity/version']
        .orValue(variables.tag == 'latest' ? '' : variables.tag)).trim()
  - name: initContainers
    expression: variables.pod.spec.?initContainers.orValue([])
  - name: sidecars
    expression: |
      variables.initContainers.filter(c, c.name == 'lease-identity' && 'hold' in c.?args.orValue([]))
  - name: problem
    expression: |
      !('lease-identity/inject' in variables.labels)
        ? 'the label lease-identity/inject is only on the workload; put it on the pod template'
      : variables.labels['lease-identity/inject'] != 'true'
        ? 'the label lease-identity/inject must be "true" or "false"'
      : !variables.group.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
        ? 'the pod needs the label lease-identity/group, with a name of lower-case letters, ' +
          "digits, '-' and '.'"
      : variables.pod.spec.?os.?name.orValue('') == 'windows' ||
        variables.pod.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') == 'windows'
        ? 'the sidecar runs only on Linux'
      : size((variables.initContainers + variables.pod.spec.containers).filter(c,
          c.name == 'lease-identity' ||
          ('hold' in c.?args.orValue([]) + c.?command.orValue([]) &&
           (c.?image.orValue('') + c.?command.orValue([]).join(' ')).matches('lease[-_]identity'))
        )) > size(variables.sidecars)
        ? 'the pod already has its own sidecar, or a container named lease-identity; ' +
          'remove it, or the label lease-identity/inject'
      : size(variables.servers) == 0
        ? 'it is not clear which container is the server; ' +
          'give its name in the annotation lease-identity/server-container'
      : !variables.probe.matches(r'^(|none|(https?|tcp|grpcs?)://\S+)$')
        ? 'the annotation lease-identity/probe must be "none", ' +
          'or a URL that starts with http, https, tcp, grpc or grpcs'
      : variables.readiness.exists(p, has(p.exec))
        ? "the sidecar cannot run the server's exec probe; " +
          'set the annotation lease-identity/probe to a URL, or to "none"'
      : variables.readiness.exists(p, [p.?httpGet.or(p.?tcpSocket).?port.orValue(0)].exists(port,
          type(port) == string &&
          !variables.servers[0].?ports.orValue([]).exists(each, each.?name.orValue('') == port)))
        ? "the server's readiness probe names a port that its container does not have"
      : !variables.port.matches('^[1-9][0-9]{3,4}$') ||
        int(variables.port) < 1024 || int(variables.port) > 65000
        ? 'the annotation lease-identity/port must be a number from 1024 to 65000'
      : !variables.args.matches(r'''^(["']?-|$)''') ||
        !variables.args.matches(r'''^("[^"]*"|'[^']*'|[^"'])*$''')
        ? 'the annotation lease-identity/args must have flags as in a shell, ' +
          'such as --stats --data "note=a b"'
      : variables.args.replace('"', '').replace("'", '').matches(
          r'(^|\s)(-n|--(namespace|group|listen|pod|pod-uid|container|server-container|probe)(=|\s|$)' +
          r'|--data(=|\s+)version=)')
        ? 'the annotation lease-identity/args has a flag that the injection sets itself; ' +
          'use the labels and the other annotations'
      : !variables.isPod ? ''
      : size(variables.sidecars) == 0 && request.operation == 'UPDATE'
        ? 'a pod that exists cannot get a sidecar; put the labels on the pod template of its workload'
      : size(variables.sidecars) == 0
        ? 'this cluster does not add the sidecar; run `lease-identity inject` on the manifest'
      : !('--group=' + variables.group in variables.sidecars[0].args) ||
        variables.sidecars[0].args.filter(arg, arg.startsWith('--data=version=')) !=
          (variables.version == '' ? [] : ['--data=version=' + variables.version.replace('$', '$$')])
        ? 'the sidecar would publish the group or the version of an earlier manifest; ' +
          (request.operation == 'UPDATE' ? 'replace the pod' : 'run `lease-identity inject` again')
      : ''
  validations:
  - expression: variables.unchanged || variables.problem == ''
    messageExpression: variables.problem
    reason: Invalid
---
# No expression runs for a pod that does not have the label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lease-identity-injection-check-pods
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-injection-check
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchExpressions:
      - {key: lease-identity/inject, operator: Exists}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: ["*"]}
---
# A selector cannot see the labels of a pod template.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lease-identity-injection-check-workloads
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-injection-check
  validationActions: [Deny]
  matchResources:
    excludeResourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: ["*"]}
