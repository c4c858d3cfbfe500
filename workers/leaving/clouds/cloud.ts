/** A cloud's word that it will take this machine away. */
export interface Warning {
  /** A clause such as "AWS will stop this spot instance". */
  what: string;
  /** From now. It is 0 or less if the time has come. */
  inMs: number;
}

export interface Outlook {
  warning?: Warning | undefined;
  /** A warning is likely to come soon. */
  isAtRisk?: boolean;
}

/** One cloud's metadata service. */
export interface Cloud {
  /** What it says now, or at its next change if it can wait for one. Throws if it gives no valid answer. */
  outlook(): Promise<Outlook>;
}
