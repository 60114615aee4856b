// The ops of arith, with their predicates and flags.

!b = tensor<4xi1>
!c = tensor<4xi8>
!i = tensor<4xi32>
!l = tensor<4xi64>
!h = tensor<4xf16>
!f = tensor<4xf32>
!d = tensor<4xf64>

func.func @arith(%x: !f, %y: !f, %m: !i, %n: !i, %p: !b) -> (
    !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i,
    !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b,
    !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !f, !d, !h, !h, !l, !l, !c, !f, !f, !i,
    !i, !i, !f, !i, !c, !b) {
  %0 = arith.addf %x, %y : !f
  %1 = arith.subf %x, %y : !f
  %2 = arith.mulf %x, %y : !f
  %3 = arith.divf %x, %y : !f
  %4 = arith.remf %x, %y : !f
  %5 = arith.maximumf %x, %y : !f
  %6 = arith.minimumf %x, %y : !f
  %7 = arith.maxnumf %x, %y : !f
  %8 = arith.minnumf %x, %y : !f
  %9 = arith.negf %x : !f
  %10 = arith.addf %x, %y fastmath<fast> : !f
  %11 = arith.addi %m, %n : !i
  %12 = arith.subi %m, %n : !i
  %13 = arith.muli %m, %n : !i
  %14 = arith.divsi %m, %n : !i
  %15 = arith.divui %m, %n : !i
  %16 = arith.ceildivsi %m, %n : !i
  %17 = arith.ceildivui %m, %n : !i
  %18 = arith.floordivsi %m, %n : !i
  %19 = arith.remsi %m, %n : !i
  %20 = arith.remui %m, %n : !i
  %21 = arith.maxsi %m, %n : !i
  %22 = arith.minsi %m, %n : !i
  %23 = arith.maxui %m, %n : !i
  %24 = arith.minui %m, %n : !i
  %25 = arith.andi %m, %n : !i
  %26 = arith.ori %m, %n : !i
  %27 = arith.xori %m, %n : !i
  %28 = arith.shli %m, %n : !i
  %29 = arith.shrsi %m, %n : !i
  %30 = arith.shrui %m, %n : !i
  %31 = arith.addi %m, %n overflow<nsw, nuw> : !i
  %32 = arith.divsi %m, %m exact : !i
  %33 = arith.cmpf false, %x, %y : !f
  %34 = arith.cmpf oeq, %x, %y : !f
  %35 = arith.cmpf ogt, %x, %y : !f
  %36 = arith.cmpf oge, %x, %y : !f
  %37 = arith.cmpf olt, %x, %y : !f
  %38 = arith.cmpf ole, %x, %y : !f
  %39 = arith.cmpf one, %x, %y : !f
  %40 = arith.cmpf ord, %x, %y : !f
  %41 = arith.cmpf ueq, %x, %y : !f
  %42 = arith.cmpf ugt, %x, %y : !f
  %43 = arith.cmpf uge, %x, %y : !f
  %44 = arith.cmpf ult, %x, %y : !f
  %45 = arith.cmpf ule, %x, %y : !f
  %46 = arith.cmpf une, %x, %y : !f
  %47 = arith.cmpf uno, %x, %y : !f
  %48 = arith.cmpf true, %x, %y : !f
  %49 = arith.cmpi eq, %m, %n : !i
  %50 = arith.cmpi ne, %m, %n : !i
  %51 = arith.cmpi slt, %m, %n : !i
  %52 = arith.cmpi sle, %m, %n : !i
  %53 = arith.cmpi sgt, %m, %n : !i
  %54 = arith.cmpi sge, %m, %n : !i
  %55 = arith.cmpi ult, %m, %n : !i
  %56 = arith.cmpi ule, %m, %n : !i
  %57 = arith.cmpi ugt, %m, %n : !i
  %58 = arith.cmpi uge, %m, %n : !i
  %59 = arith.select %p, %x, %y : !b, !f
  %60 = arith.extf %x : !f to !d
  %61 = arith.truncf %x : !f to !h
  %62 = arith.truncf %x to_nearest_even : !f to !h
  %63 = arith.extsi %m : !i to !l
  %64 = arith.extui %m : !i to !l
  %65 = arith.trunci %m : !i to !c
  %66 = arith.sitofp %m : !i to !f
  %67 = arith.uitofp %m : !i to !f
  %68 = arith.fptosi %x : !f to !i
  %69 = arith.fptoui %x : !f to !i
  %70 = arith.bitcast %x : !f to !i
  %71 = arith.constant dense<1.5> : !f
  %72 = arith.constant dense<[1, -2, 3, 4]> : !i
  %73 = arith.constant dense<"0x01020304"> : !c
  %74 = arith.constant dense<[true, false, false, true]> : !b
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,
    %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37,
    %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55,
    %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73,
    %74
    : !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !f, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !i,
      !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b,
      !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !b, !f, !d, !h, !h, !l, !l, !c, !f, !f, !i,
      !i, !i, !f, !i, !c, !b
}
