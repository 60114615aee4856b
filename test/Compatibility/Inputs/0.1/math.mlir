// The ops of math.

!b = tensor<4xi1>
!i = tensor<4xi32>
!f = tensor<4xf32>

func.func @math(%x: !f, %y: !f, %n: !i) -> (
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !b, !b, !b, !b, !i, !i, !i, !i, !i, !f) {
  %sin, %cos = math.sincos %x : !f
  %0 = math.absf %x : !f
  %1 = math.acos %x : !f
  %2 = math.acosh %x : !f
  %3 = math.asin %x : !f
  %4 = math.asinh %x : !f
  %5 = math.atan %x : !f
  %6 = math.atanh %x : !f
  %7 = math.cbrt %x : !f
  %8 = math.ceil %x : !f
  %9 = math.cos %x : !f
  %10 = math.cosh %x : !f
  %11 = math.erf %x : !f
  %12 = math.erfc %x : !f
  %13 = math.exp %x : !f
  %14 = math.exp2 %x : !f
  %15 = math.expm1 %x : !f
  %16 = math.floor %x : !f
  %17 = math.log %x : !f
  %18 = math.log10 %x : !f
  %19 = math.log1p %x : !f
  %20 = math.log2 %x : !f
  %21 = math.round %x : !f
  %22 = math.roundeven %x : !f
  %23 = math.rsqrt %x : !f
  %24 = math.sin %x : !f
  %25 = math.sinh %x : !f
  %26 = math.sqrt %x : !f
  %27 = math.tan %x : !f
  %28 = math.tanh %x : !f
  %29 = math.trunc %x : !f
  %30 = math.atan2 %x, %y : !f
  %31 = math.copysign %x, %y : !f
  %32 = math.powf %x, %y : !f
  %33 = math.fma %x, %y, %x : !f
  %34 = math.clampf %x to [%y, %y] : !f
  %35 = math.fpowi %x, %n : !f, !i
  %36 = math.isfinite %x : !f
  %37 = math.isinf %x : !f
  %38 = math.isnan %x : !f
  %39 = math.isnormal %x : !f
  %40 = math.absi %n : !i
  %41 = math.ctlz %n : !i
  %42 = math.ctpop %n : !i
  %43 = math.cttz %n : !i
  %44 = math.ipowi %n, %n : !i
  %45 = arith.addf %sin, %cos : !f
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,
    %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37,
    %38, %39, %40, %41, %42, %43, %44, %45
    : !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f,
      !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !b, !b, !b, !b, !i, !i, !i, !i, !i, !f
}
