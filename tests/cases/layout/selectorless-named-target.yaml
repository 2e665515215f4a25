# stock 1.34.3 create: SILENT
# expect: warn named-target-without-selector
apiVersion: v1
kind: Service
metadata:
  name: selectorless-named-target
spec:
  type: ClusterIP
  ports:
  - name: a
    port: 80
    targetPort: web
