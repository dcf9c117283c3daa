/* Entry points of LLVM's library for interop, for record and replay, and for older compilers. They
   are here so that a program that calls one is told which. */
#include "standin.h"

#define UNSUPPORTED(symbol)                                                                        \
  word symbol(void) { return FORWARD_AS("unknown entry point", WORD(#symbol)); }

UNSUPPORTED(__kmpc_push_target_tripcount)
UNSUPPORTED(__kmpc_push_target_tripcount_mapper)
UNSUPPORTED(__llvmPopCallConfiguration)
UNSUPPORTED(__llvmPushCallConfiguration)
UNSUPPORTED(__tgt_activate_record_replay)
UNSUPPORTED(__tgt_interop_destroy)
UNSUPPORTED(__tgt_interop_get)
UNSUPPORTED(__tgt_interop_init)
UNSUPPORTED(__tgt_interop_release)
UNSUPPORTED(__tgt_interop_use)
UNSUPPORTED(__tgt_interop_use60)
UNSUPPORTED(__tgt_register_requires)
UNSUPPORTED(__tgt_target)
UNSUPPORTED(__tgt_target_mapper)
UNSUPPORTED(__tgt_target_nowait)
UNSUPPORTED(__tgt_target_nowait_mapper)
UNSUPPORTED(__tgt_target_data_begin)
UNSUPPORTED(__tgt_target_data_begin_nowait)
UNSUPPORTED(__tgt_target_data_end)
UNSUPPORTED(__tgt_target_data_end_nowait)
UNSUPPORTED(__tgt_target_data_update)
UNSUPPORTED(__tgt_target_data_update_nowait)
UNSUPPORTED(__tgt_target_kernel_nowait)
UNSUPPORTED(__tgt_target_kernel_replay)
UNSUPPORTED(__tgt_target_teams)
UNSUPPORTED(__tgt_target_teams_mapper)
UNSUPPORTED(__tgt_target_teams_nowait)
UNSUPPORTED(__tgt_target_teams_nowait_mapper)
UNSUPPORTED(llvmLaunchKernel)
UNSUPPORTED(ompx_interop_add_completion_callback)
