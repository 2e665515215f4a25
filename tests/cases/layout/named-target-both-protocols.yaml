# stock 1.34.3 create: SILENT
# expect: warn target-protocol-conflict
apiVersion: v1
kind: Service
metadata:
  name: named-target-both-protocols
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 53
    targetPort: dns
  - name: b
    port: 53
    protocol: UDP
    targetPort: dns
