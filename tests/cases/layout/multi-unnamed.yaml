# stock 1.34.3 create: REJECTED
# expect: deny unnamed-port
apiVersion: v1
kind: Service
metadata:
  name: multi-unnamed
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - port: 80
  - name: b
    port: 81
