; row 0 from arg0 + 0: 32 times 2 bytes, 2 apart
; row 1 to arg1 + 0: 32 times 2 bytes, 2 apart
endwhere
vload r0, 0
endwhere
iread r0, 0
mult r0, r0
multlo r1
nop
iwrite r1, 1
endwhere
reduce r0
