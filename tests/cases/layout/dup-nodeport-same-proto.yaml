# stock 1.34.3 create: REJECTED
# expect: deny duplicate-node-port
apiVersion: v1
kind: Service
metadata:
  name: dup-nodeport-same-proto
spec:
  type: NodePort
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30002
  - name: b
    port: 81
    nodePort: 30002
