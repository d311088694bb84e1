# All that rlmatrix needs in its namespace: kubectl apply -n NAMESPACE -f kubernetes.yaml
# Bind the Role to whoever runs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rlmatrix}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}  # only for `pass_env`
---
# Takes the network from trials, where the cluster's network plugin enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: rlmatrix}
spec:
  podSelector:
    matchExpressions: [{key: rlmatrix.owner, operator: Exists}]
  policyTypes: [Ingress, Egress]
