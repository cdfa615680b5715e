/** By flag. Apart from the options, so that `--help` can show them without loading zod. */
export const FIX_DEFAULTS = { attempts: 3, "check-timeout": "15m", "check-runs": 2 } as const;
