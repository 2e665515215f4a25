# stock 1.34.3 create: REJECTED
# expect: deny duplicate-node-port
apiVersion: v1
kind: Service
metadata:
  name: healthcheck-equals-nodeport
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30004
  externalTrafficPolicy: Local
  healthCheckNodePort: 30004
