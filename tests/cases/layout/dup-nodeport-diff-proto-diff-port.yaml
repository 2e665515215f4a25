# stock 1.34.3 create: REJECTED
# expect: deny node-port-shared
apiVersion: v1
kind: Service
metadata:
  name: dup-nodeport-diff-proto-diff-port
spec:
  type: NodePort
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30003
  - name: b
    port: 81
    protocol: UDP
    nodePort: 30003
