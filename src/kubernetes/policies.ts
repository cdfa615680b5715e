import type { V1LabelSelector, V1NetworkPolicy } from "@kubernetes/client-node";

type Labels = Readonly<Record<string, string>>;

/** Why these policies would not close the network of a pod with these labels, even if they were enforced. */
export function gapIn(policies: readonly V1NetworkPolicy[], labels: Labels): string | undefined {
  const applying = policies.filter(({ spec }) => selects(spec?.podSelector, labels));
  for (const type of ["Egress", "Ingress"] as const) {
    const governing = applying.filter(({ spec }) => spec?.policyTypes?.includes(type));
    if (governing.length === 0) {
      return `no NetworkPolicy denies a sandbox's ${type.toLowerCase()}, as deploy/network-policy.yaml would`;
    }
    // Policies add up, so one that allows anything undoes one that denies all.
    const allowing = governing.find(({ spec }) => (type === "Egress" ? spec?.egress : spec?.ingress)?.length);
    if (allowing)
      return `the NetworkPolicy ${allowing.metadata?.name} allows a sandbox some ${type.toLowerCase()}`;
  }
  return undefined;
}

function selects({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}, labels: Labels): boolean {
  const meets = ({ key, operator, values = [] }: (typeof matchExpressions)[number]): boolean => {
    const value = labels[key];
    const anyValue = operator === "Exists" || operator === "DoesNotExist";
    const found = value !== undefined && (anyValue || values.includes(value));
    return operator === "In" || operator === "Exists" ? found : !found;
  };
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(meets)
  );
}
