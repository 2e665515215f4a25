# stock 1.34.3 create: SILENT
# expect: warn annotation-port
apiVersion: v1
kind: Service
metadata:
  name: annotation-names-missing-port
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-ssl-ports: '443'
    config.linkerd.io/opaque-ports: '9030'
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
