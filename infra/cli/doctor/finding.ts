export interface Finding {
  check: string;
  /** Baton works in spite of a warning, but not of a fault. */
  status: 'ok' | 'warning' | 'fault';
  detail: string;
  remedy: string | null;
}

export function ok(check: string, detail: string): Finding {
  return { check, status: 'ok', detail, remedy: null };
}

export function warning(check: string, detail: string, remedy: string): Finding {
  return { check, status: 'warning', detail, remedy };
}

export function fault(check: string, detail: string, remedy: string): Finding {
  return { check, status: 'fault', detail, remedy };
}
