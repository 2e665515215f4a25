# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: lb-kubelet-port
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 10250
