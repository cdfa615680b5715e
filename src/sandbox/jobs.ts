import { Job, type JobLog, type JobRunner } from "./job.js";

export const MAX_RUNNING_JOBS = 16;
/** Beyond this many, the oldest that have ended are forgotten. */
const MAX_KEPT = 48;

/** A shell's background jobs. They end with its sandbox. */
export class Jobs {
  private readonly jobs = new Map<number, Job>();
  private started = 0;

  start(command: string, log: JobLog, run: JobRunner): Job {
    if (this.running().length >= MAX_RUNNING_JOBS) {
      throw new Error(`At most ${MAX_RUNNING_JOBS} jobs can run at once. Stop one with the job tool first.`);
    }
    const oldest = this.all().find(({ end }) => end);
    if (oldest && this.jobs.size >= MAX_KEPT) this.jobs.delete(oldest.id);
    const job = new Job(++this.started, command, log, run);
    this.jobs.set(job.id, job);
    return job;
  }

  all(): Job[] {
    return [...this.jobs.values()];
  }

  running(): Job[] {
    return this.all().filter(({ end }) => !end);
  }

  /** With no id, the only job. */
  find(id: number | undefined): Job {
    const all = this.all();
    const job = id === undefined ? all.length === 1 && all[0] : this.jobs.get(id);
    if (job) return job;
    if (all.length === 0) throw new Error("This sandbox has no jobs. Start one with bash and background.");
    const problem = id === undefined ? "Give the job's id" : `There is no job ${id}`;
    throw new Error(`${problem}. The jobs are: ${[...this.jobs.keys()].join(", ")}.`);
  }

  /** The jobs that have ended unnoticed. Each is given once. */
  takeEnded(): Job[] {
    const ended = this.all().filter(({ end, reported }) => end && !reported);
    for (const job of ended) job.reported = true;
    return ended;
  }
}
