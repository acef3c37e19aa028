apiVersion: v2
name: airlock
description: Sandboxes for AI agents that use credentials without holding them
type: application
version: 0.1.0
appVersion: 0.1.0
# From 1.33, a pod may have a user namespace and an unmasked /proc by default.
kubeVersion: ">=1.33.0-0"
