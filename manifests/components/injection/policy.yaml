# lease_identity/inject/rules.py makes the same sidecar, and gives the reason for each part.
# No expression may fail on a bad pod: the policy in injection-check refuses it, and says why.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: lease-identity-injection
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  failurePolicy: Fail
  # A mesh's webhook comes later. It adds a container, and points the server's probe at its proxy.
  reinvocationPolicy: Never
  # There are no matchConditions. With variables, they make Kubernetes 1.34 refuse the policy at
  # times (kubernetes/kubernetes#134808).
  matchConstraints:
    objectSelector:
      matchLabels:
        lease-identity/inject: "true"
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
  variables:
  # The first five are the settings. kustomize's `images` cannot reach into an expression, so
  # the API refuses this policy until a patch has set the image.
  - name: image
    expression: set_the_image_as_docs_injection_md_shows
  - name: pullPolicy
    expression: '"IfNotPresent"'
  - name: requests
    expression: '{"cpu":"5m","memory":"48Mi"}'
  - name: limits
    expression: '{"memory":"128Mi"}'
  - name: extraArgs
    expression: '[]'

  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: group
    expression: string(object.metadata.labels[?'lease-identity/group'].orValue(''))
  - name: containers
    expression: object.spec.?containers.orValue([])
  - name: initContainers
    expression: object.spec.?initContainers.orValue([])
  - name: serverName
    expression: |
      string(variables.annotations[?'lease-identity/server-container']
        .or(variables.annotations[?'kubectl.kubernetes.io/default-container'])
        .orValue(size(variables.containers) == 1
          ? variables.containers[0].?name.orValue('') : variables.group)).trim()
  - name: servers
    expression: variables.containers.filter(c, c.?name.orValue('') == variables.serverName)
  - name: server
    expression: variables.servers[0]
  - name: others
    expression: |
      (variables.initContainers + variables.containers)
        .filter(c, c.?name.orValue('') != 'lease-identity' || !('hold' in c.?args.orValue([])))
  - name: tag
    expression: |
      string(variables.server.?image.orValue('')).split('@')[0].find(':[^:/]+$').replace(':', '')
  - name: version
    expression: |
      string(variables.annotations[?'lease-identity/version']
        .orValue(variables.tag == 'latest' ? '' : variables.tag)).trim()
  - name: args
    expression: |
      string(variables.annotations[?'lease-identity/args'].orValue('')).trim()
        .findAll(r'''("[^"]*"|'[^']*'|[^\s"'])+''')
        .map(word, word.findAll(r'''"[^"]*"|'[^']*'|[^"']+''')
          .map(part, part.matches('^["\']') ? part.substring(1, size(part) - 1) : part).join())

  - name: readiness
    expression: variables.server.?readinessProbe.orValue({})
  - name: action
    expression: |
      variables.readiness.?httpGet.or(variables.readiness.?tcpSocket).or(variables.readiness.?grpc)
        .orValue({})
  - name: serverPorts
    expression: |
      type(variables.action.?port.orValue('')) == int ? [variables.action.port]
      : variables.server.?ports.orValue([])
          .filter(each, each.?name.orValue('-') == variables.action.?port.orValue(''))
          .map(each, each.?containerPort.orValue(0))
  - name: path
    expression: string(variables.action.?path.or(variables.action.?service).orValue(''))
  - name: chosenProbe
    expression: string(variables.annotations[?'lease-identity/probe'].orValue('')).trim()
  - name: copiesProbe
    expression: variables.chosenProbe == '' && size(variables.serverPorts) > 0
  - name: probe
    expression: |
      !variables.copiesProbe ? (variables.chosenProbe == 'none' ? '' : variables.chosenProbe)
      : (has(variables.readiness.httpGet) ? string(variables.action.scheme).lowerAscii()
         : has(variables.readiness.tcpSocket) ? 'tcp' : 'grpc') + '://' +
        [string(variables.action.?host.orValue('')).replace('$', '$$')].map(host,
          host == '' ? '[$(POD_IP)]' : host.contains(':') ? '[' + host + ']' : host)[0] +
        ':' + string(variables.serverPorts[0]) +
        (variables.path == '' || variables.path.startsWith('/') ? '' : '/') +
        variables.path.replace('$', '$$')
  - name: probeArgs
    expression: |
      (variables.probe == '' ? [] : ['--probe=' + variables.probe]) +
      (variables.probe.matches('^(https|grpcs):') &&
        !(variables.extraArgs + variables.args).exists(arg, arg.startsWith('--probe-ca'))
        ? ['--probe-insecure'] : []) +
      (variables.copiesProbe && variables.readiness.timeoutSeconds > 1
        ? ['--probe-timeout=' + string(variables.readiness.timeoutSeconds) + 's'] : []) +
      (variables.copiesProbe ? variables.action.?httpHeaders.orValue([]) : []).map(each,
        ('--probe-header=' + string(each.name) + ': ' + string(each.value)).replace('$', '$$'))

  - name: chosenPort
    expression: string(variables.annotations[?'lease-identity/port'].orValue('')).trim()
  - name: firstPort
    expression: |
      variables.chosenPort.matches('^[1-9][0-9]{3,4}$') && int(variables.chosenPort) <= 65000
        ? int(variables.chosenPort)
      : object.spec.?hostNetwork.orValue(false)
        ? 12000 + variables.group.split('').transformList(index, letter,
            (index + 1) * (2 + 'abcdefghijklmnopqrstuvwxyz0123456789-.'.indexOf(letter))).sum() % 1000
      : 11965
  - name: taken
    expression: |
      variables.serverPorts + variables.others
        .map(c, c.?ports.orValue([]).map(each, string(each.containerPort)).join(' '))
        .join(' ').findAll('[0-9]+').map(port, int(port))
  - name: port
    expression: |
      ([variables.firstPort] + variables.taken.map(port, int(port) + 1))
        .filter(port, port >= variables.firstPort && !(port in variables.taken)).min()

  - name: earlierSidecar
    expression: variables.initContainers.map(c, c.?name.orValue('')).indexOf('lease-identity')
  - name: earlierVolume
    expression: |
      object.spec.?volumes.orValue([]).map(v, v.?name.orValue('')).indexOf('lease-identity-token')
  - name: canInject
    expression: |
      size(variables.servers) > 0 &&
      object.spec.?os.?name.orValue('') != 'windows' &&
      !variables.others.exists(c, c.?name.orValue('') == 'lease-identity')
  mutations:
  # ApplyConfiguration cannot set `args`. An empty list would not last until a second mutation.
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        !variables.canInject ? [] :
        (has(object.spec.initContainers)
          ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
        (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) +
        [
          JSONPatch{
            op: variables.earlierVolume < 0 ? 'add' : 'replace',
            path: '/spec/volumes/' +
              (variables.earlierVolume < 0 ? '-' : string(variables.earlierVolume)),
            value: {
              'name': dyn('lease-identity-token'),
              'projected': dyn({'sources': [
                dyn({'serviceAccountToken': {'path': dyn('token'), 'expirationSeconds': dyn(3607)}}),
                dyn({'configMap': {'name': 'kube-root-ca.crt'}})
              ]})
            }
          },
          JSONPatch{
            op: variables.earlierSidecar < 0 ? 'add' : 'replace',
            path: '/spec/initContainers/' +
              (variables.earlierSidecar < 0 ? '-' : string(variables.earlierSidecar)),
            value: {
              'name': dyn('lease-identity'),
              'image': dyn(variables.image),
              'imagePullPolicy': dyn(variables.pullPolicy),
              'restartPolicy': dyn('Always'),
              'args': dyn(
                [
                  'hold',
                  '--group=' + variables.group,
                  '--container=lease-identity',
                  '--server-container=' + variables.serverName,
                  '--listen=:' + string(variables.port)
                ] +
                (variables.version == ''
                  ? [] : ['--data=version=' + variables.version.replace('$', '$$')]) +
                variables.probeArgs + variables.extraArgs + variables.args
              ),
              'env': dyn([
                ['LEASE_IDENTITY_NAMESPACE', 'metadata.namespace'],
                ['LEASE_IDENTITY_POD', 'metadata.name'],
                ['LEASE_IDENTITY_POD_UID', 'metadata.uid'],
                ['LEASE_IDENTITY_HOSTNAME', 'spec.nodeName'],
                ['POD_IP', 'status.podIP']
              ].map(each,
                {'name': dyn(each[0]), 'valueFrom': dyn({'fieldRef': {'fieldPath': each[1]}})})),
              'ports': dyn([{'name': dyn('lease-metrics'), 'containerPort': dyn(variables.port)}]),
              'startupProbe': dyn({
                'httpGet': dyn({'path': dyn('/startupz'), 'port': dyn(variables.port)}),
                'periodSeconds': dyn(1),
                'timeoutSeconds': dyn(5),
                'failureThreshold': dyn(86400)
              }),
              'livenessProbe': dyn({
                'httpGet': dyn({'path': dyn('/livez'), 'port': dyn(variables.port)}),
                'timeoutSeconds': dyn(5)
              }),
              'resources': dyn({'requests': dyn(variables.requests), 'limits': dyn(variables.limits)}),
              'securityContext': dyn({
                'runAsNonRoot': dyn(true),
                ?'runAsUser': object.spec.?securityContext.?runAsUser.orValue(1) == 0
                  ? optional.of(dyn(10001)) : optional.none(),
                'allowPrivilegeEscalation': dyn(false),
                'readOnlyRootFilesystem': dyn(true),
                'capabilities': dyn({'drop': ['ALL']}),
                'seccompProfile': dyn({'type': 'RuntimeDefault'})
              }),
              'terminationMessagePolicy': dyn('FallbackToLogsOnError'),
              'volumeMounts': dyn([{
                'name': dyn('lease-identity-token'),
                'mountPath': dyn('/var/run/secrets/kubernetes.io/serviceaccount'),
                'readOnly': dyn(true)
              }])
            }
          }
        ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: lease-identity-injection
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-injection
