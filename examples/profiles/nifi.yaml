# The listeners come from the annotation, without their underscores.
apiVersion: v1
kind: Service
metadata:
  name: nifi
  annotations:
    portkeeper.io/profile: nifi
    portkeeper.io/listeners: https=8443,site_to_site=10000
spec:
  selector: {app: nifi}
