# Generated from manifests/chart by scripts/generate.
---
# Source: portkeeper/templates/priorityclass.yaml
# The highest that isn't a system class. GKE admits those only under a quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
value: 1000000000
description: Service writes fail while no portkeeper replica runs.

---
# Source: portkeeper/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted

---
# Source: portkeeper/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: portkeeper

---
# Source: portkeeper/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
---
# Source: portkeeper/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: portkeeper-policy
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
    app.kubernetes.io/version: "0.2.0"
data:
  policy.yaml: |
    {}

---
# Source: portkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
rules:
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [portkeeper.io]
    resources: [nodeportrecords]
    verbs: [get, list, watch, create, update, delete]
  # The server defines its records itself, so that no uninstall deletes them.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodeportrecords.portkeeper.io]
    verbs: [create, patch]
  # What names a Service's ports.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [list, watch]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [portkeeper]
    verbs: [get, patch]
---
# Source: portkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portkeeper}
subjects:
  - {kind: ServiceAccount, name: portkeeper, namespace: "portkeeper-system"}
---
# Source: portkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
rules:
  # For the journal, and for the invalid creates that ask for the range and whether a port is free.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [services, services/status]
    resourceNames: [portkeeper-journal]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portkeeper-policy]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portkeeper-policy-last-good, portkeeper-pools]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [portkeeper-ca]
    verbs: [get, list, watch, update]
---
# Source: portkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portkeeper}
subjects:
  - {kind: ServiceAccount, name: portkeeper, namespace: "portkeeper-system"}

---
# Source: portkeeper/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
spec:
  selector:
    app.kubernetes.io/name: portkeeper
  ports:
    - name: https
      port: 443
      targetPort: https
    - name: admin
      port: 8080
      targetPort: admin

---
# Source: portkeeper/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portkeeper
  namespace: "portkeeper-system"
  labels:
    app.kubernetes.io/name: portkeeper
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: portkeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/name: portkeeper
    spec:
      serviceAccountName: portkeeper
      # A Service named portkeeper would otherwise set PORTKEEPER_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      # Counts only this rollout's pods, and only nodes that could take one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: portkeeper
      # A second constraint would switch the first off on nodes that have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: portkeeper
      priorityClassName: "portkeeper"
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: portkeeper
          image: "portkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace=portkeeper-system
            - --policy=/etc/portkeeper/policy.yaml
          env:
            - name: PORTKEEPER_POD_TEMPLATE_HASH
              valueFrom:
                # Server-side apply compares this whole, so the default is spelled out.
                fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['pod-template-hash']"}
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: policy, mountPath: /etc/portkeeper, readOnly: true}
      volumes:
        - name: policy
          # Without it, a replica starts from the last good policy.
          configMap: {name: portkeeper-policy, optional: true}
---
# Source: portkeeper/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
webhooks:
  - name: mutate.portkeeper.io
    admissionReviewVersions: [v1]
    # The mutator claims node ports, but not on a dry run.
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    # The hash must cover what later webhooks change.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: portkeeper
        namespace: portkeeper-system
        path: /mutate
        port: 443
    # No rules: a replica adds them once the API server has called it, so a broken install blocks nothing.
    # No namespaceSelector: AKS appends to it, and whoever owns it then conflicts.
    matchConditions:
      - name: not-excluded
        expression: "!request.namespace.matches('^(kube-system|portkeeper-system|kube-node-lease|openshift|openshift-.*|gke-managed-.*|calico-system|calico-apiserver|tigera-operator|cilium|cilium-system|kube-flannel|kube-ovn|ovn-kubernetes|coredns)$')"
      - name: not-the-api-server
        expression: "request.namespace != 'default' || !has(request.name) || request.name != 'kubernetes'"
      - name: not-terminating
        expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"
      # The Role goes with the namespace, even when no replica is there to take the rules away.
      - name: still-installed
        expression: >-
          authorizer.serviceAccount('portkeeper-system', 'portkeeper').group('').resource('services')
          .subresource('status').namespace('portkeeper-system').name('portkeeper-journal').check('patch').allowed()
---
# Source: portkeeper/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
webhooks:
  - name: validate.portkeeper.io
    admissionReviewVersions: [v1]
    # The mutator claims node ports, but not on a dry run.
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: portkeeper
        namespace: portkeeper-system
        path: /validate
        port: 443
    # No rules: a replica adds them once the API server has called it, so a broken install blocks nothing.
    # No namespaceSelector: AKS appends to it, and whoever owns it then conflicts.
    matchConditions:
      - name: not-excluded
        expression: "!request.namespace.matches('^(kube-system|portkeeper-system|kube-node-lease|openshift|openshift-.*|gke-managed-.*|calico-system|calico-apiserver|tigera-operator|cilium|cilium-system|kube-flannel|kube-ovn|ovn-kubernetes|coredns)$')"
      - name: not-the-api-server
        expression: "request.namespace != 'default' || !has(request.name) || request.name != 'kubernetes'"
      - name: not-terminating
        expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"
      # The Role goes with the namespace, even when no replica is there to take the rules away.
      - name: still-installed
        expression: >-
          authorizer.serviceAccount('portkeeper-system', 'portkeeper').group('').resource('services')
          .subresource('status').namespace('portkeeper-system').name('portkeeper-journal').check('patch').allowed()
  # Refuses a bad policy. It fails open, so that a policy can be mended while no replica is up.
  - name: policy.portkeeper.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: portkeeper
        namespace: portkeeper-system
        path: /validate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps], scope: Namespaced}
    objectSelector:
      matchLabels:
        app.kubernetes.io/name: portkeeper
    matchConditions:
      - name: the-policy
        expression: "request.namespace == 'portkeeper-system' && object.metadata.name == 'portkeeper-policy'"

---
# Source: portkeeper/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
spec:
  # Before those for ServiceAccounts, at 900 and 9000.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: portkeeper}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: portkeeper, namespace: "portkeeper-system"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}

---
# Source: portkeeper/templates/flowcontrol.yaml
# A write keeps its seat in the API server while it waits for portkeeper. If portkeeper's own calls
# needed a seat of the same kind, a burst of writes would wait for itself.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: portkeeper
  labels:
    app.kubernetes.io/name: portkeeper
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 25
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
