# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: shared-ip-first
  annotations:
    metallb.io/allow-shared-ip: pool
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 443
  loadBalancerIP: 192.0.2.20
