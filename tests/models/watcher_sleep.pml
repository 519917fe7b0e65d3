/* Sleep and wake: a waiter's SLEEPER flag against the owner's arming and the watcher's wake flag.
 *
 * The waiter wakes, and not before the fence is written. Somebody wakes the watcher for it, which is what
 * makes the watcher look at once and spin. A callback that nobody waits for is concluded too.
 *
 * BROKEN(WAITER_WAKES_NOBODY): watcher_told
 *     A waiter that finds the future armed leaves waking the watcher to the owner, who has gone.
 * BROKEN(DOZE_WITHOUT_LOOKING): invalid end state
 *     The watcher falls asleep on a callback that came just before it set ASLEEP.
 */
#include "future.inc"

inline on_notify() {
    assert(false)
}

#define WOKEN 1
#define NAPPING 2
#define ASLEEP 4

#define CALLBACKS 2 /* the first is of an earlier sync, which nobody waits for */

byte wake_flag, inbox; /* the inbox only counts: owner_sleep.pml has the queue */
Bucket wake_flag_bucket;
byte issued, written; /* fences */
bool watcher_told;

/* cx_watcher_wake() */
inline wake_watcher() {
    atomic { moved = (wake_flag == NAPPING || wake_flag == ASLEEP); wake_flag = wake_flag | WOKEN };
    if
    :: moved -> unpark(wake_flag_bucket)
    :: else
    fi
}

/* cx_watcher_add() */
inline add_callback(awaited) {
    inbox++;
    if
    :: awaited || wake_flag == ASLEEP -> wake_watcher()
    :: else
    fi
}

/* confirm() */
inline confirm() {
    move(ARMED, DONE, 0);
    if
    :: moved -> announce()
    :: else
    fi
}

/* cx_sync_fence_and_arm(), twice */
proctype owner() {
    FUTURE_LOCALS;
    issued++;
    add_callback(false);
    issued++;
    error = ITS_RESULT;
    atomic { move(PENDING, ARMED, 0); watcher_told = (before & SLEEPER) != 0 }; /* cx_future_arm() */
    add_callback(before & SLEEPER)
}

proctype device() {
    do
    :: written < issued -> written++
    :: written == CALLBACKS -> break
    od
}

/* sleep_until() and cuexec_future_drop(), or cuexec_future_detach() alone */
proctype waiter() {
    FUTURE_LOCALS;
    byte phase, now;
    bool detaches;
    if
    :: detaches = true
    :: skip
    fi;
    do
    :: detaches -> break
    :: else ->
       load_phase(phase);
       if
       :: phase == DONE -> assert(written == CALLBACKS && error == ITS_RESULT); break
       :: else
       fi;
       load_phase(now); /* cx_future_is_ready() */
       if
       :: now == ARMED && written == CALLBACKS -> confirm(); load_phase(now)
       :: else
       fi;
       if
       :: now != DONE -> /* cx_future_sleep() */
          fetch_or(before, SLEEPER);
#ifndef WAITER_WAKES_NOBODY
          if /* notify_if_armed() and cx_sync_awaited() */
          :: PHASE(before) == ARMED && !(before & SLEEPER) -> watcher_told = true; wake_watcher()
          :: else
          fi;
#endif
          if
          :: PHASE(before) == phase ->
             if
             :: phase == ARMED -> assert(watcher_told)
             :: else
             fi;
             park(state_bucket, state == (before | SLEEPER), false)
          :: else
          fi
       :: else
       fi
    od;
    release()
}

/* watcher_main(). Its spin is more calls of look(), which a nap of no length covers. */
proctype watcher() {
    FUTURE_LOCALS;
    byte filed, reached, seen;
    bool awaited, had_callbacks;
    do
    :: if /* look() */
       :: wake_flag -> atomic { awaited = wake_flag & WOKEN; wake_flag = 0 }
       :: else -> awaited = false
       fi;
       atomic { had_callbacks = had_callbacks || inbox; filed = filed + inbox; inbox = 0 };
       seen = written; /* look_at_list() */
       reached = (seen < filed -> seen : filed);
       if
       :: reached == CALLBACKS -> confirm(); release_weak(); break /* cx_future_conclude() */
       :: else
       fi;
       if
       :: !awaited -> /* rest() */
          seen = (reached == filed && !had_callbacks -> ASLEEP : NAPPING);
          had_callbacks = false;
          atomic { moved = (wake_flag == 0); wake_flag = (moved -> seen : wake_flag) };
          if
#ifdef DOZE_WITHOUT_LOOKING
          :: moved ->
#else
          :: moved && !inbox ->
#endif
             park(wake_flag_bucket, wake_flag == seen, seen == NAPPING)
          :: else
          fi
       :: else
       fi
    od
}

init {
    state = PENDING + STRONG + 2 * WEAK;
    atomic { run owner(); run device(); run waiter(); run watcher() };
    _nr_pr == 1;
    assert(retired && freed)
}
