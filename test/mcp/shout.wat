;; An MCP server for WASI. Its one tool, shout, gives back its text in capitals.
;; It finds the fields that it needs by searching the line, which is enough for a client's compact JSON.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)

  ;; Bytes 0 to 11 are for system calls. Strings end in NUL. The current line is at 4096.
  (data (i32.const 16) "\"id\":")
  (data (i32.const 32) "\"initialize\"")
  (data (i32.const 48) "\"tools/list\"")
  (data (i32.const 64) "\"text\":\"")
  (data (i32.const 80) "{\"jsonrpc\":\"2.0\",\"id\":")
  (data (i32.const 112) ",\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"")
  (data (i32.const 176) "\"}]}}\n")
  (data (i32.const 192) ",\"result\":{}}\n")
  (data (i32.const 256) ",\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},"
    "\"serverInfo\":{\"name\":\"shout\",\"version\":\"1\"}}}\n")
  (data (i32.const 512) ",\"result\":{\"tools\":[{\"name\":\"shout\",\"description\":\"Says it in capitals\","
    "\"inputSchema\":{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\"}}}}]}}\n")

  (func $put (param $byte i32)
    (i32.store8 (i32.const 12) (local.get $byte))
    (i32.store (i32.const 0) (i32.const 12))
    (i32.store (i32.const 4) (i32.const 1))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))

  ;; Prints from $at for as long as the bytes lie between $low and $high and are not $stop.
  (func $copy (param $at i32) (param $low i32) (param $high i32) (param $stop i32) (param $capitals i32)
    (local $byte i32)
    (loop $next
      (local.set $byte (i32.load8_u (local.get $at)))
      (if (i32.lt_u (local.get $byte) (local.get $low)) (then (return)))
      (if (i32.gt_u (local.get $byte) (local.get $high)) (then (return)))
      (if (i32.eq (local.get $byte) (local.get $stop)) (then (return)))
      (if (i32.and (local.get $capitals) (i32.lt_u (i32.sub (local.get $byte) (i32.const 97)) (i32.const 26)))
        (then (local.set $byte (i32.sub (local.get $byte) (i32.const 32)))))
      (call $put (local.get $byte))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br $next)))

  (func $print (param $at i32)
    (call $copy (local.get $at) (i32.const 1) (i32.const 255) (i32.const 0) (i32.const 0)))

  ;; Where the line goes on after $word, or 0 if it lacks it.
  (func $after (param $word i32) (result i32)
    (local $at i32) (local $matched i32)
    (local.set $at (i32.const 4096))
    (loop $next
      (if (i32.eqz (i32.load8_u (i32.add (local.get $word) (local.get $matched))))
        (then (return (i32.add (local.get $at) (local.get $matched)))))
      (if (i32.eq (i32.load8_u (i32.add (local.get $word) (local.get $matched)))
                  (i32.load8_u (i32.add (local.get $at) (local.get $matched))))
        (then (local.set $matched (i32.add (local.get $matched) (i32.const 1))))
        (else (local.set $matched (i32.const 0)) (local.set $at (i32.add (local.get $at) (i32.const 1)))))
      (br_if $next (i32.load8_u (local.get $at))))
    (i32.const 0))

  ;; Gives 0 at the end of the input.
  (func $readLine (result i32)
    (local $at i32)
    (local.set $at (i32.const 4095))
    (loop $next
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (i32.store (i32.const 0) (local.get $at))
      (i32.store (i32.const 4) (i32.const 1))
      (if (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)) (then (return (i32.const 0))))
      (if (i32.eqz (i32.load (i32.const 8))) (then (return (i32.const 0))))
      (br_if $next (i32.ne (i32.load8_u (local.get $at)) (i32.const 10))))
    (i32.store8 (local.get $at) (i32.const 0))
    (i32.const 1))

  (func $answer
    (if (i32.eqz (call $after (i32.const 16))) (then (return)))
    (call $print (i32.const 80))
    (call $copy (call $after (i32.const 16)) (i32.const 48) (i32.const 57) (i32.const 0) (i32.const 0))
    (if (call $after (i32.const 32)) (then (call $print (i32.const 256)) (return)))
    (if (call $after (i32.const 48)) (then (call $print (i32.const 512)) (return)))
    (if (i32.eqz (call $after (i32.const 64))) (then (call $print (i32.const 192)) (return)))
    (call $print (i32.const 112))
    (call $copy (call $after (i32.const 64)) (i32.const 1) (i32.const 255) (i32.const 34) (i32.const 1))
    (call $print (i32.const 176)))

  (func (export "_start")
    (loop $next
      (if (call $readLine) (then (call $answer) (br $next))))))
