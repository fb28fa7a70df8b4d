// graphile-worker as its documentation recommends for speed: a local queue and batched completion.

import { Logger, run } from "graphile-worker";

import { syncEvent, syncStudent } from "./calendar.ts";
import { concurrency, setting } from "./io.ts";
import { classChanged, push, pushAll, webPush } from "./push.ts";

await run({
  noHandleSignals: true,
  logger: new Logger(() => (level: string, message: string): void => {
    if (level === "error") console.error(message);
  }),
  taskList: { push, push_all: pushAll, web_push: webPush, class_changed: classChanged, sync_student: syncStudent, sync_event: syncEvent },
  preset: {
    worker: {
      connectionString: setting("DATABASE_URL"),
      concurrentJobs: concurrency,
      maxPoolSize: 10,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
});
console.log("ready");
// The benchmark holds our standard input open for as long as it wants us.
process.stdin.on("end", (): never => process.exit(0)).resume();
