# stock 1.34.3 create: SILENT
# expect: warn mixed-protocols
apiVersion: v1
kind: Service
metadata:
  name: lb-mixed-protocols
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
  - name: b
    port: 514
    protocol: UDP
