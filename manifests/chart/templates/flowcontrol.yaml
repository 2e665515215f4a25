# A write keeps its seat in the API server while it waits for portkeeper. If portkeeper's own calls
# needed a seat of the same kind, a burst of writes would wait for itself.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  {{- include "portkeeper.clusterMetadata" . | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 25
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "portkeeper.clusterMetadata" . | nindent 2 }}
spec:
  # Before those for ServiceAccounts, at 900 and 9000.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: portkeeper}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: portkeeper, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
