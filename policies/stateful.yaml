# For databases and queues: slow, one machine at a time, and only while people are at work.
# Ghosts are still cleared at once and at any hour, because their volumes are what the replacement waits for.
version: 1
rules:
  stranded-nodeclaim: {after: 1h}
  not-ready-node:
    after: 1h
    escalateAfter: 1h
limits:
  unhealthyPercent: 10
  unhealthyFloor: 1
  breakerCooldown: 30m
  concurrentDisruptions: 1
  disruptionsPerHour: 1
windows:
  - {days: [Mon, Tue, Wed, Thu], from: "09:00", to: "16:00", timezone: UTC}  # set your own time zone
