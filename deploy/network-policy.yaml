# kubectl apply --namespace NAMESPACE --filename deploy/
#
# Closes the network of every sandbox but those run with --network full. What --network packages, --allow-host and
# ports let through travels over pod exec, so it needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandbox-agent-deny-all
spec:
  podSelector:
    matchLabels:
      sandbox-agent.network: closed
  policyTypes: [Ingress, Egress]
---
# The probe that shows the policy above to be enforced needs a path that works, even in a namespace that denies all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandbox-agent-probe
spec:
  podSelector:
    matchLabels:
      sandbox-agent.network: probe
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - { key: sandbox-agent.network, operator: Exists }
  egress:
    - to:
        - podSelector:
            matchLabels:
              sandbox-agent.network: probe
