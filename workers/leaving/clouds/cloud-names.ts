export const CLOUD_NAMES = ['aws', 'gcp', 'azure'] as const;
export type CloudName = (typeof CLOUD_NAMES)[number];
