# stock 1.34.3 create: SILENT
# expect: warn load-balancer-ip
apiVersion: v1
kind: Service
metadata:
  name: lb-ip-garbage
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  loadBalancerIP: not-an-ip
