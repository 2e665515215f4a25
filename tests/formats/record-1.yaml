# Format 1 as released. Never edit it: clusters hold records like this one.
apiVersion: portkeeper.io/v1
kind: NodePortRecord
metadata:
  name: "30053"
  labels:
    service.portkeeper.io/60ac3cfdd52479c26f7e09465a079635: ""
spec:
  format: 1
  state: Reserved
  holder:
    namespace: default
    name: dns
    ports:
      - {name: tcp, port: 53, protocol: TCP, targetPort: 53}
      - {name: udp, port: 53, protocol: UDP, targetPort: dns}
    retentionSeconds: 604800
    releasedAt: "2027-01-02T12:00:00.000Z"
    expiresAt: "2999-01-09T12:00:00.000Z"
  displaced:
    - {namespace: default, name: earlier, healthCheck: true, retentionSeconds: 60, releasedAt: "2027-01-01T12:00:00.000Z", expiresAt: "2999-01-01T12:01:00.000Z"}
  claim:
    {namespace: default, name: later, ports: [{port: 80, protocol: TCP, targetPort: 80}], claimedAt: "2027-01-02T12:00:01.000Z", picked: true}
