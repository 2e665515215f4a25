# stock 1.34.3 create: REJECTED
# expect: deny node-port-type
apiVersion: v1
kind: Service
metadata:
  name: nodeport-on-clusterip
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30001
