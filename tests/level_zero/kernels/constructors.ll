; Constructors and destructors as LLVM lowers them for SPIR-V, which clang 22 does not do yet.
; Each appends its digit to a number, so the number shows the order. The variables are declared
; out of order, and priority 1000 sorts before 200 as text.
target triple = "spirv64-intel"

@constructed = addrspace(1) global i32 0
; Set by the host, so that the destructors write to memory that outlives the image.
@destructed = addrspace(1) global ptr addrspace(1) null

@__init_array_start = addrspace(1) global ptr addrspace(1) null
@__init_array_end = addrspace(1) global ptr addrspace(1) null
@__init_array_object_init_three_5eed_65535 = addrspace(1) global ptr addrspace(9) @init_three
@__init_array_object_init_one_5eed_200 = addrspace(1) global ptr addrspace(9) @init_one
@__init_array_object_init_two_5eed_1000 = addrspace(1) global ptr addrspace(9) @init_two

@__fini_array_start = addrspace(1) global ptr addrspace(1) null
@__fini_array_end = addrspace(1) global ptr addrspace(1) null
@__fini_array_object_fini_three_5eed_65535 = addrspace(1) global ptr addrspace(9) @fini_three
@__fini_array_object_fini_one_5eed_200 = addrspace(1) global ptr addrspace(9) @fini_one
@__fini_array_object_fini_two_5eed_1000 = addrspace(1) global ptr addrspace(9) @fini_two

define internal spir_func void @append(ptr addrspace(1) %number, i32 %digit) addrspace(9) {
  %nowhere = icmp eq ptr addrspace(1) %number, null
  br i1 %nowhere, label %done, label %write
write:
  %old = load i32, ptr addrspace(1) %number
  %shifted = mul i32 %old, 10
  %new = add i32 %shifted, %digit
  store i32 %new, ptr addrspace(1) %number
  br label %done
done:
  ret void
}

define spir_func void @init_one() addrspace(9) #0 {
  call spir_func addrspace(9) void @append(ptr addrspace(1) @constructed, i32 1)
  ret void
}

define spir_func void @fini_one() addrspace(9) #0 {
  %number = load ptr addrspace(1), ptr addrspace(1) @destructed
  call spir_func addrspace(9) void @append(ptr addrspace(1) %number, i32 1)
  ret void
}

define spir_func void @init_two() addrspace(9) #0 {
  call spir_func addrspace(9) void @append(ptr addrspace(1) @constructed, i32 2)
  ret void
}

define spir_func void @fini_two() addrspace(9) #0 {
  %number = load ptr addrspace(1), ptr addrspace(1) @destructed
  call spir_func addrspace(9) void @append(ptr addrspace(1) %number, i32 2)
  ret void
}

define spir_func void @init_three() addrspace(9) #0 {
  call spir_func addrspace(9) void @append(ptr addrspace(1) @constructed, i32 3)
  ret void
}

define spir_func void @fini_three() addrspace(9) #0 {
  %number = load ptr addrspace(1), ptr addrspace(1) @destructed
  call spir_func addrspace(9) void @append(ptr addrspace(1) %number, i32 3)
  ret void
}

define spir_kernel void @"spirv$device$init"() addrspace(9) {
entry:
  %start = load ptr addrspace(1), ptr addrspace(1) @__init_array_start
  %end = load ptr addrspace(1), ptr addrspace(1) @__init_array_end
  br label %next
next:
  %slot = phi ptr addrspace(1) [%start, %entry], [%following, %next]
  %address = load i64, ptr addrspace(1) %slot
  %function = inttoptr i64 %address to ptr addrspace(9)
  call spir_func addrspace(9) void %function()
  %following = getelementptr i64, ptr addrspace(1) %slot, i64 1
  %last = icmp eq ptr addrspace(1) %following, %end
  br i1 %last, label %done, label %next
done:
  ret void
}

define spir_kernel void @"spirv$device$fini"() addrspace(9) {
entry:
  %start = load ptr addrspace(1), ptr addrspace(1) @__fini_array_start
  %end = load ptr addrspace(1), ptr addrspace(1) @__fini_array_end
  br label %next
next:
  %following = phi ptr addrspace(1) [%end, %entry], [%slot, %next]
  %slot = getelementptr i64, ptr addrspace(1) %following, i64 -1
  %address = load i64, ptr addrspace(1) %slot
  %function = inttoptr i64 %address to ptr addrspace(9)
  call spir_func addrspace(9) void %function()
  %first = icmp eq ptr addrspace(1) %slot, %start
  br i1 %first, label %done, label %next
done:
  ret void
}

attributes #0 = { "referenced-indirectly" }
