# All that an orchestrator needs. Run it as this service account, or bind the Role to your own user.
# Whoever can create pods can read the namespace's secrets, so give the sandboxes a namespace of their own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-agent
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  # An exec over a WebSocket is a GET, which newer API servers also check as `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandbox-agent
subjects:
  - kind: ServiceAccount
    name: sandbox-agent
