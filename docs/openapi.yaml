openapi: 3.1.0
info:
  title: metergate admin API
  version: "0.1"
  license: { name: MIT OR Apache-2.0, identifier: MIT OR Apache-2.0 }
servers: [{ url: "http://127.0.0.1:8082" }]
security: [{}, { bearer: [] }, { basic: [] }]
paths:
  /api/sources:
    get:
      summary: The ids that have a directory, in order
      parameters:
        - { name: prefix, in: query, schema: { type: string } }
        - { name: after, in: query, description: The last id of the page before, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 100 } }
        - $ref: "#/components/parameters/stream"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: A page of ids
          content:
            application/json:
              schema:
                type: object
                required: [sources, next]
                properties:
                  sources: { type: array, items: { type: string } }
                  next: { type: [string, "null"], description: The next page's `after` }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/error" }
  /api/sources/{id}/frames:
    get:
      summary: A source's records, in order of their instants
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/stream"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Streamed. An error after the first 64 KiB breaks the connection.
          content:
            application/json:
              schema:
                type: array
                items: { oneOf: [$ref: "#/components/schemas/Frame", $ref: "#/components/schemas/Line"] }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/error" }
  /api/sources/{id}/days:
    get:
      summary: A row for each day that has records
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - name: by
          in: query
          description: >-
            For events, a JSON pointer. For access logs, one of section, path, method, host, ident,
            user, time, request, status, bytes, referer, agent, forwarded_for and extra.
          schema: { type: string }
        - $ref: "#/components/parameters/stream"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Days of frames, or counts of events or log lines
          content:
            application/json:
              schema:
                type: array
                items: { oneOf: [$ref: "#/components/schemas/Day", $ref: "#/components/schemas/Count"] }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/error" }
  /api/status:
    get:
      summary: The gateway's state
      responses:
        "200": { $ref: "#/components/responses/status" }
  /api/flush:
    post:
      summary: Deliver and retry at once
      responses:
        "200": { $ref: "#/components/responses/status" }
        "503": { $ref: "#/components/responses/status", description: Two minutes passed without progress }
  /api/rejects/replay:
    post:
      summary: Put this instance's rejects through the running config
      parameters:
        - { name: slow_clock, in: query, description: Count `max_ahead` from now, schema: { type: boolean } }
      responses:
        "200":
          description: Counts of lines, but for `frames`
          content:
            application/json:
              schema:
                type: object
                properties:
                  replayed: { type: integer }
                  frames: { type: integer }
                  already_replayed: { type: integer }
                  still_rejected: { type: object, additionalProperties: { type: integer } }
                  no_longer_ahead: { type: integer, description: What `slow_clock` would add }
                  failures: { type: array, items: { type: string }, description: Not empty only in a 503 }
        default: { $ref: "#/components/responses/error" }
  /api/stuck/drop:
    post:
      summary: Delete the lines that wait for a stuck file
      parameters:
        - { name: path, in: query, required: true, schema: { type: string } }
        - { name: root, in: query, description: Needed if the path is stuck under several, schema: { type: string } }
        - { name: lines, in: query, description: Only if exactly so many wait, schema: { type: integer } }
      responses:
        "200": { description: "`lines` is how many were dropped" }
        default: { $ref: "#/components/responses/error" }
  /api/stuck/redirect:
    post:
      summary: Deliver the lines that wait for a stuck file to another path
      parameters:
        - { name: path, in: query, required: true, schema: { type: string } }
        - { name: root, in: query, description: Needed if the path is stuck under several, schema: { type: string } }
        - { name: to, in: query, required: true, schema: { type: string } }
      responses:
        "200": { description: "`lines` is how many were redirected" }
        default: { $ref: "#/components/responses/error" }
  /metrics:
    get:
      summary: The status for Prometheus
      responses:
        "200": { description: Prometheus's text format }
  /healthz:
    get:
      summary: Whether every worker is alive
      security: []
      responses:
        "200": { description: Alive }
        "503": { $ref: "#/components/responses/error" }
  /readyz:
    get:
      summary: Whether some root can keep frames and is not fenced
      security: []
      responses:
        "200": { description: Ready }
        "503": { $ref: "#/components/responses/error" }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    basic: { type: http, scheme: basic, description: The token is the password }
  parameters:
    id: { name: id, in: path, required: true, schema: { type: string, maxLength: 80 } }
    from: { name: from, in: query, description: Inclusive. A date is its midnight in the stream's zone., schema: { type: string } }
    to: { name: to, in: query, description: Exclusive, schema: { type: string } }
    stream: { name: stream, in: query, schema: { type: string, default: raw } }
    format: { name: format, in: query, schema: { enum: [json, csv], default: json } }
  responses:
    error:
      description: 400 a bad parameter, 401 or 403 not allowed, 404 no such source, 422 past a limit, 503 busy or the store is down
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { type: string } } }
    status:
      description: Counts of lines since the start; recovered + accepted + rejected = stored + stored_rejects + pending + lost
      content:
        application/json:
          schema:
            type: object
            required: [accepted, rejected, stored, pending]
            properties:
              accepted: { type: integer }
              rejected: { type: integer }
              filtered: { type: integer }
              recovered: { type: integer }
              stored: { type: integer }
              stored_rejects: { type: integer }
              pending: { type: integer }
              lost: { type: integer }
              dropped: { type: integer, description: Those of `lost` that an operator dropped }
              repeated_requests: { type: integer }
              oldest_pending_seconds: { type: number }
              not_ready: { type: [string, "null"] }
              stores:
                type: array
                items:
                  type: object
                  properties:
                    root: { type: string }
                    error: { type: [string, "null"] }
                    refusing: { type: [string, "null"], description: Why frames for this root get 503 }
                    files_changed: { type: integer, description: By other programs }
              stuck:
                type: array
                items: { type: object, properties: { path: { type: string }, cause: { type: string }, pending: { type: integer } } }
  schemas:
    Frame:
      type: object
      required: [id, time, value]
      properties:
        id: { type: string }
        time: { type: string, description: As stored }
        value: { type: [string, "null"], description: The number's own text }
        flag: { type: string }
    Line:
      type: object
      required: [time, line]
      properties:
        time: { type: string, format: date-time }
        line: { type: string, description: The event or log line as stored }
    Day:
      type: object
      required: [day, count, sum, min, max, mean, first, last, empty, repeated, gaps, missing, interval_seconds]
      properties:
        day: { type: string, format: date }
        count: { type: integer }
        sum: { type: [number, "null"] }
        min: { type: [number, "null"] }
        max: { type: [number, "null"] }
        mean: { type: [number, "null"] }
        first: { type: string }
        last: { type: string }
        empty: { type: integer }
        repeated: { type: integer }
        gaps: { type: integer }
        missing: { type: integer }
        interval_seconds: { type: [number, "null"] }
    Count:
      type: object
      required: [day, value, count]
      properties:
        day: { type: string, format: date }
        value: { type: string }
        count: { type: integer }
