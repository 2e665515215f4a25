apiVersion: v2
name: portkeeper
description: Keeps a Kubernetes Service's ports where their owner put them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
