# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: lb-sctp
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    protocol: SCTP
