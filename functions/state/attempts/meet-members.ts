import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { MeetingPoint } from '../../../shared/contracts/members.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { scriptBeside } from '../script.js';

type Point = { point?: MeetingPoint | undefined };

export const meetMembers = scriptBeside<AttemptId & Point, Fenced<Point>>(import.meta.url);
