apiVersion: v2
name: redfence
description: A Redis safety proxy
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
