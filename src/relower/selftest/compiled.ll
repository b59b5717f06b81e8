; ModuleID = '-'
source_filename = "-"
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

%struct.float4 = type { float, float, float, float }
%struct.Stencil = type { i32, i32, float, float }
%struct.Texel = type { float, float, float, float }

@partial = external dso_local local_unnamed_addr addrspace(3) global [0 x i32], align 4
@_ZZ4scanE7of_warp = internal unnamed_addr addrspace(3) global [32 x i32] undef, align 4
@_ZZ9histogramE3own = internal addrspace(3) global [256 x i32] undef, align 4
@_ZZ9transposeE4tile = internal unnamed_addr addrspace(3) global [16 x [17 x float]] undef, align 4
@_ZZ6matmulE4left = internal unnamed_addr addrspace(3) global [16 x [16 x float]] undef, align 4
@_ZZ6matmulE5right = internal unnamed_addr addrspace(3) global [16 x [16 x float]] undef, align 4
@_ZZ10weigh_binsE3own = internal addrspace(3) global [16 x float] undef, align 4

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define dso_local void @saxpy(i32 noundef %0, float noundef %1, float* nocapture noundef readonly %2, float* nocapture noundef %3) local_unnamed_addr #0 {
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %7 = mul i32 %5, %6
  %8 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %9 = add i32 %7, %8
  %10 = icmp slt i32 %9, %0
  br i1 %10, label %11, label %19

11:                                               ; preds = %4
  %12 = sext i32 %9 to i64
  %13 = getelementptr inbounds float, float* %2, i64 %12
  %14 = load float, float* %13, align 4, !tbaa !24
  %15 = fmul contract float %14, %1
  %16 = getelementptr inbounds float, float* %3, i64 %12
  %17 = load float, float* %16, align 4, !tbaa !24
  %18 = fadd contract float %15, %17
  store float %18, float* %16, align 4, !tbaa !24
  br label %19

19:                                               ; preds = %11, %4
  ret void
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: mustprogress nofree norecurse nosync nounwind
define dso_local void @add_vectors(i32 noundef %0, %struct.float4* noalias nocapture noundef readonly %1, %struct.float4* noalias nocapture noundef readonly %2, %struct.float4* noalias nocapture noundef writeonly %3) local_unnamed_addr #2 {
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %7 = mul i32 %5, %6
  %8 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %9 = add i32 %7, %8
  %10 = icmp slt i32 %9, %0
  br i1 %10, label %11, label %14

11:                                               ; preds = %4
  %12 = tail call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x() #7
  %13 = mul i32 %12, %6
  br label %15

14:                                               ; preds = %15, %4
  ret void

15:                                               ; preds = %11, %15
  %16 = phi i32 [ %9, %11 ], [ %42, %15 ]
  %17 = sext i32 %16 to i64
  %18 = getelementptr inbounds %struct.float4, %struct.float4* %1, i64 %17, i32 0
  %19 = load float, float* %18, align 16, !tbaa.struct !28
  %20 = getelementptr inbounds %struct.float4, %struct.float4* %1, i64 %17, i32 1
  %21 = load float, float* %20, align 4, !tbaa.struct !29
  %22 = getelementptr inbounds %struct.float4, %struct.float4* %1, i64 %17, i32 2
  %23 = load float, float* %22, align 8, !tbaa.struct !30
  %24 = getelementptr inbounds %struct.float4, %struct.float4* %1, i64 %17, i32 3
  %25 = load float, float* %24, align 4, !tbaa.struct !31
  %26 = getelementptr inbounds %struct.float4, %struct.float4* %2, i64 %17, i32 0
  %27 = load float, float* %26, align 16, !tbaa.struct !28
  %28 = getelementptr inbounds %struct.float4, %struct.float4* %2, i64 %17, i32 1
  %29 = load float, float* %28, align 4, !tbaa.struct !29
  %30 = getelementptr inbounds %struct.float4, %struct.float4* %2, i64 %17, i32 2
  %31 = load float, float* %30, align 8, !tbaa.struct !30
  %32 = getelementptr inbounds %struct.float4, %struct.float4* %2, i64 %17, i32 3
  %33 = load float, float* %32, align 4, !tbaa.struct !31
  %34 = fadd contract float %19, %27
  %35 = fadd contract float %21, %29
  %36 = fadd contract float %23, %31
  %37 = fadd contract float %25, %33
  %38 = getelementptr inbounds %struct.float4, %struct.float4* %3, i64 %17, i32 0
  store float %34, float* %38, align 16, !tbaa.struct !28
  %39 = getelementptr inbounds %struct.float4, %struct.float4* %3, i64 %17, i32 1
  store float %35, float* %39, align 4, !tbaa.struct !29
  %40 = getelementptr inbounds %struct.float4, %struct.float4* %3, i64 %17, i32 2
  store float %36, float* %40, align 8, !tbaa.struct !30
  %41 = getelementptr inbounds %struct.float4, %struct.float4* %3, i64 %17, i32 3
  store float %37, float* %41, align 4, !tbaa.struct !31
  %42 = add i32 %16, %13
  %43 = icmp slt i32 %42, %0
  br i1 %43, label %15, label %14, !llvm.loop !32
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @reduction(i32 noundef %0, i32* nocapture noundef readonly %1, i32* nocapture noundef %2) local_unnamed_addr #3 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %7 = mul i32 %5, %6
  %8 = add i32 %7, %4
  %9 = icmp slt i32 %8, %0
  br i1 %9, label %10, label %14

10:                                               ; preds = %3
  %11 = sext i32 %8 to i64
  %12 = getelementptr inbounds i32, i32* %1, i64 %11
  %13 = load i32, i32* %12, align 4, !tbaa !34
  br label %14

14:                                               ; preds = %3, %10
  %15 = phi i32 [ %13, %10 ], [ 0, %3 ]
  %16 = sext i32 %4 to i64
  %17 = getelementptr inbounds [0 x i32], [0 x i32] addrspace(3)* @partial, i64 0, i64 %16
  %18 = addrspacecast i32 addrspace(3)* %17 to i32*
  store i32 %15, i32* %18, align 4, !tbaa !34
  tail call void @llvm.nvvm.barrier0()
  %19 = icmp ugt i32 %6, 63
  br i1 %19, label %22, label %20

20:                                               ; preds = %34, %14
  %21 = icmp slt i32 %4, 32
  br i1 %21, label %36, label %51

22:                                               ; preds = %14, %34
  %23 = phi i32 [ %24, %34 ], [ %6, %14 ]
  %24 = lshr i32 %23, 1
  %25 = icmp slt i32 %4, %24
  br i1 %25, label %26, label %34

26:                                               ; preds = %22
  %27 = add nsw i32 %24, %4
  %28 = sext i32 %27 to i64
  %29 = getelementptr inbounds [0 x i32], [0 x i32] addrspace(3)* @partial, i64 0, i64 %28
  %30 = addrspacecast i32 addrspace(3)* %29 to i32*
  %31 = load i32, i32* %30, align 4, !tbaa !34
  %32 = load i32, i32* %18, align 4, !tbaa !34
  %33 = add nsw i32 %32, %31
  store i32 %33, i32* %18, align 4, !tbaa !34
  br label %34

34:                                               ; preds = %26, %22
  tail call void @llvm.nvvm.barrier0()
  %35 = icmp ugt i32 %23, 127
  br i1 %35, label %22, label %20, !llvm.loop !36

36:                                               ; preds = %20
  %37 = load i32, i32* %18, align 4, !tbaa !34
  %38 = tail call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %37, i32 16, i32 31) #7
  %39 = add nsw i32 %38, %37
  %40 = tail call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %39, i32 8, i32 31) #7
  %41 = add nsw i32 %40, %39
  %42 = tail call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %41, i32 4, i32 31) #7
  %43 = add nsw i32 %42, %41
  %44 = tail call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %43, i32 2, i32 31) #7
  %45 = add nsw i32 %44, %43
  %46 = tail call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %45, i32 1, i32 31) #7
  %47 = icmp eq i32 %4, 0
  br i1 %47, label %48, label %51

48:                                               ; preds = %36
  %49 = add nsw i32 %46, %45
  %50 = atomicrmw add i32* %2, i32 %49 seq_cst, align 4
  br label %51

51:                                               ; preds = %36, %48, %20
  ret void
}

; Function Attrs: convergent nounwind
declare void @llvm.nvvm.barrier0() #4

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @scan(i32* nocapture noundef readonly %0, i32* nocapture noundef writeonly %1) local_unnamed_addr #3 {
  %3 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %4 = and i32 %3, 31
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %7 = mul i32 %5, %6
  %8 = add i32 %7, %3
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i32, i32* %0, i64 %9
  %11 = load i32, i32* %10, align 4, !tbaa !34
  %12 = tail call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %11, i32 1, i32 0) #7
  %13 = icmp eq i32 %4, 0
  %14 = select i1 %13, i32 0, i32 %12
  %15 = add nsw i32 %14, %11
  %16 = tail call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %15, i32 2, i32 0) #7
  %17 = icmp ult i32 %4, 2
  %18 = select i1 %17, i32 0, i32 %16
  %19 = add nsw i32 %18, %15
  %20 = tail call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %19, i32 4, i32 0) #7
  %21 = icmp ult i32 %4, 4
  %22 = select i1 %21, i32 0, i32 %20
  %23 = add nsw i32 %22, %19
  %24 = tail call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %23, i32 8, i32 0) #7
  %25 = icmp ult i32 %4, 8
  %26 = select i1 %25, i32 0, i32 %24
  %27 = add nsw i32 %26, %23
  %28 = tail call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %27, i32 16, i32 0) #7
  %29 = icmp ult i32 %4, 16
  %30 = select i1 %29, i32 0, i32 %28
  %31 = add nsw i32 %30, %27
  %32 = lshr i32 %3, 5
  %33 = icmp eq i32 %4, 31
  br i1 %33, label %34, label %38

34:                                               ; preds = %2
  %35 = zext i32 %32 to i64
  %36 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %35
  %37 = addrspacecast i32 addrspace(3)* %36 to i32*
  store i32 %31, i32* %37, align 4, !tbaa !34
  br label %38

38:                                               ; preds = %34, %2
  tail call void @llvm.nvvm.barrier0()
  %39 = icmp ult i32 %3, 32
  br i1 %39, label %64, label %40

40:                                               ; preds = %38
  %41 = call i32 @llvm.umax.i32(i32 %32, i32 1)
  %42 = add nsw i32 %41, -1
  %43 = and i32 %41, 3
  %44 = icmp ult i32 %42, 3
  br i1 %44, label %47, label %45

45:                                               ; preds = %40
  %46 = and i32 %41, 134217724
  br label %67

47:                                               ; preds = %67, %40
  %48 = phi i32 [ undef, %40 ], [ %93, %67 ]
  %49 = phi i32 [ 0, %40 ], [ %94, %67 ]
  %50 = phi i32 [ %31, %40 ], [ %93, %67 ]
  %51 = icmp eq i32 %43, 0
  br i1 %51, label %64, label %52

52:                                               ; preds = %47, %52
  %53 = phi i32 [ %61, %52 ], [ %49, %47 ]
  %54 = phi i32 [ %60, %52 ], [ %50, %47 ]
  %55 = phi i32 [ %62, %52 ], [ 0, %47 ]
  %56 = zext i32 %53 to i64
  %57 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %56
  %58 = addrspacecast i32 addrspace(3)* %57 to i32*
  %59 = load i32, i32* %58, align 4, !tbaa !34
  %60 = add nsw i32 %59, %54
  %61 = add nuw nsw i32 %53, 1
  %62 = add i32 %55, 1
  %63 = icmp eq i32 %62, %43
  br i1 %63, label %64, label %52, !llvm.loop !37

64:                                               ; preds = %47, %52, %38
  %65 = phi i32 [ %31, %38 ], [ %48, %47 ], [ %60, %52 ]
  %66 = getelementptr inbounds i32, i32* %1, i64 %9
  store i32 %65, i32* %66, align 4, !tbaa !34
  ret void

67:                                               ; preds = %67, %45
  %68 = phi i32 [ 0, %45 ], [ %94, %67 ]
  %69 = phi i32 [ %31, %45 ], [ %93, %67 ]
  %70 = phi i32 [ 0, %45 ], [ %95, %67 ]
  %71 = zext i32 %68 to i64
  %72 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %71
  %73 = addrspacecast i32 addrspace(3)* %72 to i32*
  %74 = load i32, i32* %73, align 4, !tbaa !34
  %75 = add nsw i32 %74, %69
  %76 = or i32 %68, 1
  %77 = zext i32 %76 to i64
  %78 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %77
  %79 = addrspacecast i32 addrspace(3)* %78 to i32*
  %80 = load i32, i32* %79, align 4, !tbaa !34
  %81 = add nsw i32 %80, %75
  %82 = or i32 %68, 2
  %83 = zext i32 %82 to i64
  %84 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %83
  %85 = addrspacecast i32 addrspace(3)* %84 to i32*
  %86 = load i32, i32* %85, align 4, !tbaa !34
  %87 = add nsw i32 %86, %81
  %88 = or i32 %68, 3
  %89 = zext i32 %88 to i64
  %90 = getelementptr inbounds [32 x i32], [32 x i32] addrspace(3)* @_ZZ4scanE7of_warp, i64 0, i64 %89
  %91 = addrspacecast i32 addrspace(3)* %90 to i32*
  %92 = load i32, i32* %91, align 4, !tbaa !34
  %93 = add nsw i32 %92, %87
  %94 = add nuw nsw i32 %68, 4
  %95 = add i32 %70, 4
  %96 = icmp eq i32 %95, %46
  br i1 %96, label %47, label %67, !llvm.loop !39
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @histogram(i32 noundef %0, i8* nocapture noundef readonly %1, i32* nocapture noundef %2) local_unnamed_addr #3 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %5 = icmp slt i32 %4, 256
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  br i1 %5, label %15, label %7

7:                                                ; preds = %15, %3
  tail call void @llvm.nvvm.barrier0()
  %8 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %9 = mul i32 %8, %6
  %10 = add i32 %9, %4
  %11 = icmp slt i32 %10, %0
  br i1 %11, label %12, label %22

12:                                               ; preds = %7
  %13 = tail call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x() #7
  %14 = mul i32 %13, %6
  br label %23

15:                                               ; preds = %3, %15
  %16 = phi i32 [ %20, %15 ], [ %4, %3 ]
  %17 = sext i32 %16 to i64
  %18 = getelementptr inbounds [256 x i32], [256 x i32] addrspace(3)* @_ZZ9histogramE3own, i64 0, i64 %17
  %19 = addrspacecast i32 addrspace(3)* %18 to i32*
  store i32 0, i32* %19, align 4, !tbaa !34
  %20 = add i32 %16, %6
  %21 = icmp slt i32 %20, 256
  br i1 %21, label %15, label %7, !llvm.loop !40

22:                                               ; preds = %23, %7
  tail call void @llvm.nvvm.barrier0()
  br i1 %5, label %35, label %34

23:                                               ; preds = %12, %23
  %24 = phi i32 [ %10, %12 ], [ %32, %23 ]
  %25 = sext i32 %24 to i64
  %26 = getelementptr inbounds i8, i8* %1, i64 %25
  %27 = load i8, i8* %26, align 1, !tbaa !41
  %28 = zext i8 %27 to i64
  %29 = getelementptr inbounds [256 x i32], [256 x i32] addrspace(3)* @_ZZ9histogramE3own, i64 0, i64 %28
  %30 = addrspacecast i32 addrspace(3)* %29 to i32*
  %31 = atomicrmw add i32* %30, i32 1 seq_cst, align 4
  %32 = add i32 %24, %14
  %33 = icmp slt i32 %32, %0
  br i1 %33, label %23, label %22, !llvm.loop !42

34:                                               ; preds = %35, %22
  ret void

35:                                               ; preds = %22, %35
  %36 = phi i32 [ %43, %35 ], [ %4, %22 ]
  %37 = sext i32 %36 to i64
  %38 = getelementptr inbounds i32, i32* %2, i64 %37
  %39 = getelementptr inbounds [256 x i32], [256 x i32] addrspace(3)* @_ZZ9histogramE3own, i64 0, i64 %37
  %40 = addrspacecast i32 addrspace(3)* %39 to i32*
  %41 = load i32, i32* %40, align 4, !tbaa !34
  %42 = atomicrmw add i32* %38, i32 %41 seq_cst, align 4
  %43 = add i32 %36, %6
  %44 = icmp slt i32 %43, 256
  br i1 %44, label %35, label %34, !llvm.loop !43
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @transpose(i32 noundef %0, i32 noundef %1, float* nocapture noundef readonly %2, float* nocapture noundef writeonly %3) local_unnamed_addr #3 {
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = shl i32 %5, 4
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %8 = add i32 %6, %7
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y() #7
  %10 = shl i32 %9, 4
  %11 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.y() #7
  %12 = add i32 %10, %11
  %13 = icmp slt i32 %8, %1
  %14 = icmp slt i32 %12, %0
  %15 = and i1 %14, %13
  br i1 %15, label %16, label %26

16:                                               ; preds = %4
  %17 = mul nsw i32 %12, %1
  %18 = add nsw i32 %17, %8
  %19 = sext i32 %18 to i64
  %20 = getelementptr inbounds float, float* %2, i64 %19
  %21 = load float, float* %20, align 4, !tbaa !24
  %22 = zext i32 %11 to i64
  %23 = zext i32 %7 to i64
  %24 = getelementptr inbounds [16 x [17 x float]], [16 x [17 x float]] addrspace(3)* @_ZZ9transposeE4tile, i64 0, i64 %22, i64 %23
  %25 = addrspacecast float addrspace(3)* %24 to float*
  store float %21, float* %25, align 4, !tbaa !24
  br label %26

26:                                               ; preds = %16, %4
  tail call void @llvm.nvvm.barrier0()
  %27 = add i32 %10, %7
  %28 = add i32 %6, %11
  %29 = icmp slt i32 %27, %0
  %30 = icmp slt i32 %28, %1
  %31 = and i1 %29, %30
  br i1 %31, label %32, label %42

32:                                               ; preds = %26
  %33 = zext i32 %7 to i64
  %34 = zext i32 %11 to i64
  %35 = getelementptr inbounds [16 x [17 x float]], [16 x [17 x float]] addrspace(3)* @_ZZ9transposeE4tile, i64 0, i64 %33, i64 %34
  %36 = addrspacecast float addrspace(3)* %35 to float*
  %37 = load float, float* %36, align 4, !tbaa !24
  %38 = mul nsw i32 %28, %0
  %39 = add nsw i32 %38, %27
  %40 = sext i32 %39 to i64
  %41 = getelementptr inbounds float, float* %3, i64 %40
  store float %37, float* %41, align 4, !tbaa !24
  br label %42

42:                                               ; preds = %32, %26
  ret void
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @matmul(i32 noundef %0, float* nocapture noundef readonly %1, float* nocapture noundef readonly %2, float* nocapture noundef writeonly %3) local_unnamed_addr #3 {
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.y() #7
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y() #7
  %8 = shl i32 %7, 4
  %9 = add i32 %8, %6
  %10 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %11 = shl i32 %10, 4
  %12 = add i32 %11, %5
  %13 = icmp sgt i32 %0, 0
  %14 = mul nsw i32 %9, %0
  br i1 %13, label %15, label %23

15:                                               ; preds = %4
  %16 = add i32 %14, %5
  %17 = sext i32 %6 to i64
  %18 = sext i32 %5 to i64
  %19 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE4left, i64 0, i64 %17, i64 %18
  %20 = addrspacecast float addrspace(3)* %19 to float*
  %21 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE5right, i64 0, i64 %17, i64 %18
  %22 = addrspacecast float addrspace(3)* %21 to float*
  br label %28

23:                                               ; preds = %41, %4
  %24 = phi float [ 0.000000e+00, %4 ], [ %65, %41 ]
  %25 = add nsw i32 %14, %12
  %26 = sext i32 %25 to i64
  %27 = getelementptr inbounds float, float* %3, i64 %26
  store float %24, float* %27, align 4, !tbaa !24
  ret void

28:                                               ; preds = %15, %41
  %29 = phi i32 [ 0, %15 ], [ %42, %41 ]
  %30 = phi float [ 0.000000e+00, %15 ], [ %65, %41 ]
  %31 = add i32 %16, %29
  %32 = sext i32 %31 to i64
  %33 = getelementptr inbounds float, float* %1, i64 %32
  %34 = load float, float* %33, align 4, !tbaa !24
  store float %34, float* %20, align 4, !tbaa !24
  %35 = add nsw i32 %29, %6
  %36 = mul nsw i32 %35, %0
  %37 = add nsw i32 %36, %12
  %38 = sext i32 %37 to i64
  %39 = getelementptr inbounds float, float* %2, i64 %38
  %40 = load float, float* %39, align 4, !tbaa !24
  store float %40, float* %22, align 4, !tbaa !24
  tail call void @llvm.nvvm.barrier0()
  br label %44

41:                                               ; preds = %44
  tail call void @llvm.nvvm.barrier0()
  %42 = add nuw nsw i32 %29, 16
  %43 = icmp slt i32 %42, %0
  br i1 %43, label %28, label %23, !llvm.loop !44

44:                                               ; preds = %44, %28
  %45 = phi i32 [ 0, %28 ], [ %66, %44 ]
  %46 = phi float [ %30, %28 ], [ %65, %44 ]
  %47 = zext i32 %45 to i64
  %48 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE4left, i64 0, i64 %17, i64 %47
  %49 = addrspacecast float addrspace(3)* %48 to float*
  %50 = load float, float* %49, align 4, !tbaa !24
  %51 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE5right, i64 0, i64 %47, i64 %18
  %52 = addrspacecast float addrspace(3)* %51 to float*
  %53 = load float, float* %52, align 4, !tbaa !24
  %54 = fmul contract float %50, %53
  %55 = fadd contract float %46, %54
  %56 = or i32 %45, 1
  %57 = zext i32 %56 to i64
  %58 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE4left, i64 0, i64 %17, i64 %57
  %59 = addrspacecast float addrspace(3)* %58 to float*
  %60 = load float, float* %59, align 4, !tbaa !24
  %61 = getelementptr inbounds [16 x [16 x float]], [16 x [16 x float]] addrspace(3)* @_ZZ6matmulE5right, i64 0, i64 %57, i64 %18
  %62 = addrspacecast float addrspace(3)* %61 to float*
  %63 = load float, float* %62, align 4, !tbaa !24
  %64 = fmul contract float %60, %63
  %65 = fadd contract float %55, %64
  %66 = add nuw nsw i32 %45, 2
  %67 = icmp eq i32 %66, 16
  br i1 %67, label %41, label %44, !llvm.loop !45
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define dso_local void @stencil(%struct.Stencil* nocapture noundef readonly byval(%struct.Stencil) align 4 %0, float* noalias nocapture noundef readonly %1, float* noalias nocapture noundef writeonly %2) local_unnamed_addr #0 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = shl i32 %4, 4
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %7 = add i32 %5, %6
  %8 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y() #7
  %9 = shl i32 %8, 4
  %10 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.y() #7
  %11 = add i32 %9, %10
  %12 = getelementptr inbounds %struct.Stencil, %struct.Stencil* %0, i64 0, i32 0
  %13 = load i32, i32* %12, align 4, !tbaa !46
  %14 = mul nsw i32 %13, %11
  %15 = add nsw i32 %14, %7
  %16 = icmp sgt i32 %7, 0
  %17 = icmp sgt i32 %11, 0
  %18 = and i1 %16, %17
  %19 = add nsw i32 %13, -1
  %20 = icmp slt i32 %7, %19
  %21 = select i1 %18, i1 %20, i1 false
  br i1 %21, label %22, label %58

22:                                               ; preds = %3
  %23 = getelementptr inbounds %struct.Stencil, %struct.Stencil* %0, i64 0, i32 1
  %24 = load i32, i32* %23, align 4, !tbaa !48
  %25 = add nsw i32 %24, -1
  %26 = icmp slt i32 %11, %25
  br i1 %26, label %27, label %58

27:                                               ; preds = %22
  %28 = getelementptr inbounds %struct.Stencil, %struct.Stencil* %0, i64 0, i32 2
  %29 = load float, float* %28, align 4, !tbaa !49
  %30 = sext i32 %15 to i64
  %31 = getelementptr inbounds float, float* %1, i64 %30
  %32 = load float, float* %31, align 4, !tbaa !24
  %33 = fmul contract float %29, %32
  %34 = getelementptr inbounds %struct.Stencil, %struct.Stencil* %0, i64 0, i32 3
  %35 = load float, float* %34, align 4, !tbaa !50
  %36 = add nsw i32 %15, -1
  %37 = sext i32 %36 to i64
  %38 = getelementptr inbounds float, float* %1, i64 %37
  %39 = load float, float* %38, align 4, !tbaa !24
  %40 = add nsw i32 %15, 1
  %41 = sext i32 %40 to i64
  %42 = getelementptr inbounds float, float* %1, i64 %41
  %43 = load float, float* %42, align 4, !tbaa !24
  %44 = fadd contract float %39, %43
  %45 = sub nsw i32 %15, %13
  %46 = sext i32 %45 to i64
  %47 = getelementptr inbounds float, float* %1, i64 %46
  %48 = load float, float* %47, align 4, !tbaa !24
  %49 = fadd contract float %44, %48
  %50 = add nsw i32 %15, %13
  %51 = sext i32 %50 to i64
  %52 = getelementptr inbounds float, float* %1, i64 %51
  %53 = load float, float* %52, align 4, !tbaa !24
  %54 = fadd contract float %49, %53
  %55 = fmul contract float %35, %54
  %56 = fadd contract float %33, %55
  %57 = getelementptr inbounds float, float* %2, i64 %30
  store float %56, float* %57, align 4, !tbaa !24
  br label %58

58:                                               ; preds = %3, %22, %27
  ret void
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @softmax(i32 noundef %0, float* nocapture noundef readonly %1, float* nocapture noundef %2) local_unnamed_addr #3 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = mul i32 %4, %0
  %6 = zext i32 %5 to i64
  %7 = getelementptr inbounds float, float* %1, i64 %6
  %8 = getelementptr inbounds float, float* %2, i64 %6
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %10 = icmp slt i32 %9, %0
  br i1 %10, label %23, label %11

11:                                               ; preds = %23, %3
  %12 = phi float [ 0xFFF0000000000000, %3 ], [ %29, %23 ]
  %13 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %12, i32 16, i32 31) #7
  %14 = tail call contract float @llvm.maxnum.f32(float %12, float %13)
  %15 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %14, i32 8, i32 31) #7
  %16 = tail call contract float @llvm.maxnum.f32(float %14, float %15)
  %17 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %16, i32 4, i32 31) #7
  %18 = tail call contract float @llvm.maxnum.f32(float %16, float %17)
  %19 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %18, i32 2, i32 31) #7
  %20 = tail call contract float @llvm.maxnum.f32(float %18, float %19)
  %21 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %20, i32 1, i32 31) #7
  %22 = tail call contract float @llvm.maxnum.f32(float %20, float %21)
  br i1 %10, label %44, label %32

23:                                               ; preds = %3, %23
  %24 = phi i32 [ %30, %23 ], [ %9, %3 ]
  %25 = phi float [ %29, %23 ], [ 0xFFF0000000000000, %3 ]
  %26 = sext i32 %24 to i64
  %27 = getelementptr inbounds float, float* %7, i64 %26
  %28 = load float, float* %27, align 4, !tbaa !24
  %29 = tail call contract float @llvm.maxnum.f32(float %25, float %28)
  %30 = add nsw i32 %24, 32
  %31 = icmp slt i32 %30, %0
  br i1 %31, label %23, label %11, !llvm.loop !51

32:                                               ; preds = %44, %11
  %33 = phi float [ 0.000000e+00, %11 ], [ %54, %44 ]
  %34 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %33, i32 16, i32 31) #7
  %35 = fadd contract float %33, %34
  %36 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %35, i32 8, i32 31) #7
  %37 = fadd contract float %35, %36
  %38 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %37, i32 4, i32 31) #7
  %39 = fadd contract float %37, %38
  %40 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %39, i32 2, i32 31) #7
  %41 = fadd contract float %39, %40
  %42 = tail call contract float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %41, i32 1, i32 31) #7
  %43 = fadd contract float %41, %42
  br i1 %10, label %58, label %57

44:                                               ; preds = %11, %44
  %45 = phi i32 [ %55, %44 ], [ %9, %11 ]
  %46 = phi float [ %54, %44 ], [ 0.000000e+00, %11 ]
  %47 = sext i32 %45 to i64
  %48 = getelementptr inbounds float, float* %7, i64 %47
  %49 = load float, float* %48, align 4, !tbaa !24
  %50 = fsub contract float %49, %22
  %51 = fmul contract float %50, 0x3FF7154760000000
  %52 = tail call contract float @llvm.nvvm.ex2.approx.f(float %51)
  %53 = getelementptr inbounds float, float* %8, i64 %47
  store float %52, float* %53, align 4, !tbaa !24
  %54 = fadd contract float %46, %52
  %55 = add nsw i32 %45, 32
  %56 = icmp slt i32 %55, %0
  br i1 %56, label %44, label %32, !llvm.loop !52

57:                                               ; preds = %58, %32
  ret void

58:                                               ; preds = %32, %58
  %59 = phi i32 [ %64, %58 ], [ %9, %32 ]
  %60 = sext i32 %59 to i64
  %61 = getelementptr inbounds float, float* %8, i64 %60
  %62 = load float, float* %61, align 4, !tbaa !24
  %63 = fdiv contract float %62, %43
  store float %63, float* %61, align 4, !tbaa !24
  %64 = add nsw i32 %59, 32
  %65 = icmp slt i32 %64, %0
  br i1 %65, label %58, label %57, !llvm.loop !53
}

; Function Attrs: mustprogress nofree nosync nounwind readnone speculatable willreturn
declare float @llvm.maxnum.f32(float, float) #5

; Function Attrs: mustprogress nofree nosync nounwind readnone willreturn
declare float @llvm.nvvm.ex2.approx.f(float) #6

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define dso_local void @hash64(i64* nocapture noundef readonly %0, i64 noundef %1, i64* nocapture noundef writeonly %2) local_unnamed_addr #0 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %6 = mul i32 %4, %5
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %8 = add i32 %6, %7
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i64, i64* %0, i64 %9
  %11 = load i64, i64* %10, align 8, !tbaa !54
  %12 = add i64 %11, -7046029254386353131
  %13 = lshr i64 %12, 30
  %14 = xor i64 %13, %12
  %15 = mul i64 %14, -4658895280553007687
  %16 = lshr i64 %15, 27
  %17 = xor i64 %16, %15
  %18 = mul i64 %17, -7723592293110705685
  %19 = and i64 %18, 31
  %20 = add nuw nsw i64 %19, 17
  %21 = lshr i64 %18, %20
  %22 = xor i64 %21, %18
  %23 = urem i64 %22, %1
  %24 = getelementptr inbounds i64, i64* %2, i64 %9
  store i64 %23, i64* %24, align 8, !tbaa !54
  ret void
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind
define dso_local void @collatz(i32* nocapture noundef readonly %0, i32* nocapture noundef writeonly %1) local_unnamed_addr #2 {
  %3 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %5 = mul i32 %3, %4
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %7 = add i32 %5, %6
  %8 = sext i32 %7 to i64
  %9 = getelementptr inbounds i32, i32* %0, i64 %8
  %10 = load i32, i32* %9, align 4, !tbaa !34
  %11 = icmp eq i32 %10, 1
  br i1 %11, label %14, label %12

12:                                               ; preds = %2
  %13 = zext i32 %10 to i64
  br label %17

14:                                               ; preds = %27, %2
  %15 = phi i32 [ 0, %2 ], [ %29, %27 ]
  %16 = getelementptr inbounds i32, i32* %1, i64 %8
  store i32 %15, i32* %16, align 4, !tbaa !34
  ret void

17:                                               ; preds = %12, %27
  %18 = phi i64 [ %28, %27 ], [ %13, %12 ]
  %19 = phi i32 [ %29, %27 ], [ 0, %12 ]
  %20 = and i64 %18, 1
  %21 = icmp eq i64 %20, 0
  br i1 %21, label %25, label %22

22:                                               ; preds = %17
  %23 = mul i64 %18, 3
  %24 = add i64 %23, 1
  br label %27

25:                                               ; preds = %17
  %26 = lshr i64 %18, 1
  br label %27

27:                                               ; preds = %25, %22
  %28 = phi i64 [ %24, %22 ], [ %26, %25 ]
  %29 = add nuw nsw i32 %19, 1
  %30 = icmp eq i64 %28, 1
  br i1 %30, label %14, label %17, !llvm.loop !56
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind
define dso_local void @gcd(i32* nocapture noundef readonly %0, i32* nocapture noundef readonly %1, i32* nocapture noundef writeonly %2) local_unnamed_addr #2 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %6 = mul i32 %4, %5
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %8 = add i32 %6, %7
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i32, i32* %0, i64 %9
  %11 = load i32, i32* %10, align 4, !tbaa !34
  %12 = getelementptr inbounds i32, i32* %1, i64 %9
  %13 = load i32, i32* %12, align 4, !tbaa !34
  %14 = icmp eq i32 %13, 0
  br i1 %14, label %20, label %15

15:                                               ; preds = %3, %15
  %16 = phi i32 [ %17, %15 ], [ %11, %3 ]
  %17 = phi i32 [ %18, %15 ], [ %13, %3 ]
  %18 = srem i32 %16, %17
  %19 = icmp eq i32 %18, 0
  br i1 %19, label %20, label %15, !llvm.loop !57

20:                                               ; preds = %15, %3
  %21 = phi i32 [ %11, %3 ], [ %17, %15 ]
  %22 = tail call i32 @llvm.abs.i32(i32 %21, i1 true)
  %23 = getelementptr inbounds i32, i32* %2, i64 %9
  store i32 %22, i32* %23, align 4, !tbaa !34
  ret void
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind
define dso_local void @spills(i32 noundef %0, i32* nocapture noundef %1) local_unnamed_addr #2 {
  %3 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %5 = mul i32 %3, %4
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %7 = add i32 %5, %6
  %8 = mul nsw i32 %7, 80
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i32, i32* %1, i64 %9
  %11 = load i32, i32* %10, align 4, !tbaa !34
  %12 = getelementptr inbounds i32, i32* %10, i64 1
  %13 = load i32, i32* %12, align 4, !tbaa !34
  %14 = getelementptr inbounds i32, i32* %10, i64 2
  %15 = load i32, i32* %14, align 4, !tbaa !34
  %16 = getelementptr inbounds i32, i32* %10, i64 3
  %17 = load i32, i32* %16, align 4, !tbaa !34
  %18 = getelementptr inbounds i32, i32* %10, i64 4
  %19 = load i32, i32* %18, align 4, !tbaa !34
  %20 = getelementptr inbounds i32, i32* %10, i64 5
  %21 = load i32, i32* %20, align 4, !tbaa !34
  %22 = getelementptr inbounds i32, i32* %10, i64 6
  %23 = load i32, i32* %22, align 4, !tbaa !34
  %24 = getelementptr inbounds i32, i32* %10, i64 7
  %25 = load i32, i32* %24, align 4, !tbaa !34
  %26 = getelementptr inbounds i32, i32* %10, i64 8
  %27 = load i32, i32* %26, align 4, !tbaa !34
  %28 = getelementptr inbounds i32, i32* %10, i64 9
  %29 = load i32, i32* %28, align 4, !tbaa !34
  %30 = getelementptr inbounds i32, i32* %10, i64 10
  %31 = load i32, i32* %30, align 4, !tbaa !34
  %32 = getelementptr inbounds i32, i32* %10, i64 11
  %33 = load i32, i32* %32, align 4, !tbaa !34
  %34 = getelementptr inbounds i32, i32* %10, i64 12
  %35 = load i32, i32* %34, align 4, !tbaa !34
  %36 = getelementptr inbounds i32, i32* %10, i64 13
  %37 = load i32, i32* %36, align 4, !tbaa !34
  %38 = getelementptr inbounds i32, i32* %10, i64 14
  %39 = load i32, i32* %38, align 4, !tbaa !34
  %40 = getelementptr inbounds i32, i32* %10, i64 15
  %41 = load i32, i32* %40, align 4, !tbaa !34
  %42 = getelementptr inbounds i32, i32* %10, i64 16
  %43 = load i32, i32* %42, align 4, !tbaa !34
  %44 = getelementptr inbounds i32, i32* %10, i64 17
  %45 = load i32, i32* %44, align 4, !tbaa !34
  %46 = getelementptr inbounds i32, i32* %10, i64 18
  %47 = load i32, i32* %46, align 4, !tbaa !34
  %48 = getelementptr inbounds i32, i32* %10, i64 19
  %49 = load i32, i32* %48, align 4, !tbaa !34
  %50 = getelementptr inbounds i32, i32* %10, i64 20
  %51 = load i32, i32* %50, align 4, !tbaa !34
  %52 = getelementptr inbounds i32, i32* %10, i64 21
  %53 = load i32, i32* %52, align 4, !tbaa !34
  %54 = getelementptr inbounds i32, i32* %10, i64 22
  %55 = load i32, i32* %54, align 4, !tbaa !34
  %56 = getelementptr inbounds i32, i32* %10, i64 23
  %57 = load i32, i32* %56, align 4, !tbaa !34
  %58 = getelementptr inbounds i32, i32* %10, i64 24
  %59 = load i32, i32* %58, align 4, !tbaa !34
  %60 = getelementptr inbounds i32, i32* %10, i64 25
  %61 = load i32, i32* %60, align 4, !tbaa !34
  %62 = getelementptr inbounds i32, i32* %10, i64 26
  %63 = load i32, i32* %62, align 4, !tbaa !34
  %64 = getelementptr inbounds i32, i32* %10, i64 27
  %65 = load i32, i32* %64, align 4, !tbaa !34
  %66 = getelementptr inbounds i32, i32* %10, i64 28
  %67 = load i32, i32* %66, align 4, !tbaa !34
  %68 = getelementptr inbounds i32, i32* %10, i64 29
  %69 = load i32, i32* %68, align 4, !tbaa !34
  %70 = getelementptr inbounds i32, i32* %10, i64 30
  %71 = load i32, i32* %70, align 4, !tbaa !34
  %72 = getelementptr inbounds i32, i32* %10, i64 31
  %73 = load i32, i32* %72, align 4, !tbaa !34
  %74 = getelementptr inbounds i32, i32* %10, i64 32
  %75 = load i32, i32* %74, align 4, !tbaa !34
  %76 = getelementptr inbounds i32, i32* %10, i64 33
  %77 = load i32, i32* %76, align 4, !tbaa !34
  %78 = getelementptr inbounds i32, i32* %10, i64 34
  %79 = load i32, i32* %78, align 4, !tbaa !34
  %80 = getelementptr inbounds i32, i32* %10, i64 35
  %81 = load i32, i32* %80, align 4, !tbaa !34
  %82 = getelementptr inbounds i32, i32* %10, i64 36
  %83 = load i32, i32* %82, align 4, !tbaa !34
  %84 = getelementptr inbounds i32, i32* %10, i64 37
  %85 = load i32, i32* %84, align 4, !tbaa !34
  %86 = getelementptr inbounds i32, i32* %10, i64 38
  %87 = load i32, i32* %86, align 4, !tbaa !34
  %88 = getelementptr inbounds i32, i32* %10, i64 39
  %89 = load i32, i32* %88, align 4, !tbaa !34
  %90 = getelementptr inbounds i32, i32* %10, i64 40
  %91 = load i32, i32* %90, align 4, !tbaa !34
  %92 = getelementptr inbounds i32, i32* %10, i64 41
  %93 = load i32, i32* %92, align 4, !tbaa !34
  %94 = getelementptr inbounds i32, i32* %10, i64 42
  %95 = load i32, i32* %94, align 4, !tbaa !34
  %96 = getelementptr inbounds i32, i32* %10, i64 43
  %97 = load i32, i32* %96, align 4, !tbaa !34
  %98 = getelementptr inbounds i32, i32* %10, i64 44
  %99 = load i32, i32* %98, align 4, !tbaa !34
  %100 = getelementptr inbounds i32, i32* %10, i64 45
  %101 = load i32, i32* %100, align 4, !tbaa !34
  %102 = getelementptr inbounds i32, i32* %10, i64 46
  %103 = load i32, i32* %102, align 4, !tbaa !34
  %104 = getelementptr inbounds i32, i32* %10, i64 47
  %105 = load i32, i32* %104, align 4, !tbaa !34
  %106 = getelementptr inbounds i32, i32* %10, i64 48
  %107 = load i32, i32* %106, align 4, !tbaa !34
  %108 = getelementptr inbounds i32, i32* %10, i64 49
  %109 = load i32, i32* %108, align 4, !tbaa !34
  %110 = getelementptr inbounds i32, i32* %10, i64 50
  %111 = load i32, i32* %110, align 4, !tbaa !34
  %112 = getelementptr inbounds i32, i32* %10, i64 51
  %113 = load i32, i32* %112, align 4, !tbaa !34
  %114 = getelementptr inbounds i32, i32* %10, i64 52
  %115 = load i32, i32* %114, align 4, !tbaa !34
  %116 = getelementptr inbounds i32, i32* %10, i64 53
  %117 = load i32, i32* %116, align 4, !tbaa !34
  %118 = getelementptr inbounds i32, i32* %10, i64 54
  %119 = load i32, i32* %118, align 4, !tbaa !34
  %120 = getelementptr inbounds i32, i32* %10, i64 55
  %121 = load i32, i32* %120, align 4, !tbaa !34
  %122 = getelementptr inbounds i32, i32* %10, i64 56
  %123 = load i32, i32* %122, align 4, !tbaa !34
  %124 = getelementptr inbounds i32, i32* %10, i64 57
  %125 = load i32, i32* %124, align 4, !tbaa !34
  %126 = getelementptr inbounds i32, i32* %10, i64 58
  %127 = load i32, i32* %126, align 4, !tbaa !34
  %128 = getelementptr inbounds i32, i32* %10, i64 59
  %129 = load i32, i32* %128, align 4, !tbaa !34
  %130 = getelementptr inbounds i32, i32* %10, i64 60
  %131 = load i32, i32* %130, align 4, !tbaa !34
  %132 = getelementptr inbounds i32, i32* %10, i64 61
  %133 = load i32, i32* %132, align 4, !tbaa !34
  %134 = getelementptr inbounds i32, i32* %10, i64 62
  %135 = load i32, i32* %134, align 4, !tbaa !34
  %136 = getelementptr inbounds i32, i32* %10, i64 63
  %137 = load i32, i32* %136, align 4, !tbaa !34
  %138 = getelementptr inbounds i32, i32* %10, i64 64
  %139 = load i32, i32* %138, align 4, !tbaa !34
  %140 = getelementptr inbounds i32, i32* %10, i64 65
  %141 = load i32, i32* %140, align 4, !tbaa !34
  %142 = getelementptr inbounds i32, i32* %10, i64 66
  %143 = load i32, i32* %142, align 4, !tbaa !34
  %144 = getelementptr inbounds i32, i32* %10, i64 67
  %145 = load i32, i32* %144, align 4, !tbaa !34
  %146 = getelementptr inbounds i32, i32* %10, i64 68
  %147 = load i32, i32* %146, align 4, !tbaa !34
  %148 = getelementptr inbounds i32, i32* %10, i64 69
  %149 = load i32, i32* %148, align 4, !tbaa !34
  %150 = getelementptr inbounds i32, i32* %10, i64 70
  %151 = load i32, i32* %150, align 4, !tbaa !34
  %152 = getelementptr inbounds i32, i32* %10, i64 71
  %153 = load i32, i32* %152, align 4, !tbaa !34
  %154 = getelementptr inbounds i32, i32* %10, i64 72
  %155 = load i32, i32* %154, align 4, !tbaa !34
  %156 = getelementptr inbounds i32, i32* %10, i64 73
  %157 = load i32, i32* %156, align 4, !tbaa !34
  %158 = getelementptr inbounds i32, i32* %10, i64 74
  %159 = load i32, i32* %158, align 4, !tbaa !34
  %160 = getelementptr inbounds i32, i32* %10, i64 75
  %161 = load i32, i32* %160, align 4, !tbaa !34
  %162 = getelementptr inbounds i32, i32* %10, i64 76
  %163 = load i32, i32* %162, align 4, !tbaa !34
  %164 = getelementptr inbounds i32, i32* %10, i64 77
  %165 = load i32, i32* %164, align 4, !tbaa !34
  %166 = getelementptr inbounds i32, i32* %10, i64 78
  %167 = load i32, i32* %166, align 4, !tbaa !34
  %168 = getelementptr inbounds i32, i32* %10, i64 79
  %169 = load i32, i32* %168, align 4, !tbaa !34
  %170 = icmp sgt i32 %0, 0
  br i1 %170, label %171, label %495

171:                                              ; preds = %2, %171
  %172 = phi i32 [ %492, %171 ], [ %169, %2 ]
  %173 = phi i32 [ %489, %171 ], [ %167, %2 ]
  %174 = phi i32 [ %486, %171 ], [ %165, %2 ]
  %175 = phi i32 [ %483, %171 ], [ %163, %2 ]
  %176 = phi i32 [ %480, %171 ], [ %161, %2 ]
  %177 = phi i32 [ %477, %171 ], [ %159, %2 ]
  %178 = phi i32 [ %474, %171 ], [ %157, %2 ]
  %179 = phi i32 [ %471, %171 ], [ %155, %2 ]
  %180 = phi i32 [ %468, %171 ], [ %153, %2 ]
  %181 = phi i32 [ %465, %171 ], [ %151, %2 ]
  %182 = phi i32 [ %462, %171 ], [ %149, %2 ]
  %183 = phi i32 [ %459, %171 ], [ %147, %2 ]
  %184 = phi i32 [ %456, %171 ], [ %145, %2 ]
  %185 = phi i32 [ %453, %171 ], [ %143, %2 ]
  %186 = phi i32 [ %450, %171 ], [ %141, %2 ]
  %187 = phi i32 [ %447, %171 ], [ %139, %2 ]
  %188 = phi i32 [ %444, %171 ], [ %137, %2 ]
  %189 = phi i32 [ %441, %171 ], [ %135, %2 ]
  %190 = phi i32 [ %438, %171 ], [ %133, %2 ]
  %191 = phi i32 [ %435, %171 ], [ %131, %2 ]
  %192 = phi i32 [ %432, %171 ], [ %129, %2 ]
  %193 = phi i32 [ %429, %171 ], [ %127, %2 ]
  %194 = phi i32 [ %426, %171 ], [ %125, %2 ]
  %195 = phi i32 [ %423, %171 ], [ %123, %2 ]
  %196 = phi i32 [ %420, %171 ], [ %121, %2 ]
  %197 = phi i32 [ %417, %171 ], [ %119, %2 ]
  %198 = phi i32 [ %414, %171 ], [ %117, %2 ]
  %199 = phi i32 [ %411, %171 ], [ %115, %2 ]
  %200 = phi i32 [ %408, %171 ], [ %113, %2 ]
  %201 = phi i32 [ %405, %171 ], [ %111, %2 ]
  %202 = phi i32 [ %402, %171 ], [ %109, %2 ]
  %203 = phi i32 [ %399, %171 ], [ %107, %2 ]
  %204 = phi i32 [ %396, %171 ], [ %105, %2 ]
  %205 = phi i32 [ %393, %171 ], [ %103, %2 ]
  %206 = phi i32 [ %390, %171 ], [ %101, %2 ]
  %207 = phi i32 [ %387, %171 ], [ %99, %2 ]
  %208 = phi i32 [ %384, %171 ], [ %97, %2 ]
  %209 = phi i32 [ %381, %171 ], [ %95, %2 ]
  %210 = phi i32 [ %378, %171 ], [ %93, %2 ]
  %211 = phi i32 [ %375, %171 ], [ %91, %2 ]
  %212 = phi i32 [ %372, %171 ], [ %89, %2 ]
  %213 = phi i32 [ %369, %171 ], [ %87, %2 ]
  %214 = phi i32 [ %366, %171 ], [ %85, %2 ]
  %215 = phi i32 [ %363, %171 ], [ %83, %2 ]
  %216 = phi i32 [ %360, %171 ], [ %81, %2 ]
  %217 = phi i32 [ %357, %171 ], [ %79, %2 ]
  %218 = phi i32 [ %354, %171 ], [ %77, %2 ]
  %219 = phi i32 [ %351, %171 ], [ %75, %2 ]
  %220 = phi i32 [ %348, %171 ], [ %73, %2 ]
  %221 = phi i32 [ %345, %171 ], [ %71, %2 ]
  %222 = phi i32 [ %342, %171 ], [ %69, %2 ]
  %223 = phi i32 [ %339, %171 ], [ %67, %2 ]
  %224 = phi i32 [ %336, %171 ], [ %65, %2 ]
  %225 = phi i32 [ %333, %171 ], [ %63, %2 ]
  %226 = phi i32 [ %330, %171 ], [ %61, %2 ]
  %227 = phi i32 [ %327, %171 ], [ %59, %2 ]
  %228 = phi i32 [ %324, %171 ], [ %57, %2 ]
  %229 = phi i32 [ %321, %171 ], [ %55, %2 ]
  %230 = phi i32 [ %318, %171 ], [ %53, %2 ]
  %231 = phi i32 [ %315, %171 ], [ %51, %2 ]
  %232 = phi i32 [ %312, %171 ], [ %49, %2 ]
  %233 = phi i32 [ %309, %171 ], [ %47, %2 ]
  %234 = phi i32 [ %306, %171 ], [ %45, %2 ]
  %235 = phi i32 [ %303, %171 ], [ %43, %2 ]
  %236 = phi i32 [ %300, %171 ], [ %41, %2 ]
  %237 = phi i32 [ %297, %171 ], [ %39, %2 ]
  %238 = phi i32 [ %294, %171 ], [ %37, %2 ]
  %239 = phi i32 [ %291, %171 ], [ %35, %2 ]
  %240 = phi i32 [ %288, %171 ], [ %33, %2 ]
  %241 = phi i32 [ %285, %171 ], [ %31, %2 ]
  %242 = phi i32 [ %282, %171 ], [ %29, %2 ]
  %243 = phi i32 [ %279, %171 ], [ %27, %2 ]
  %244 = phi i32 [ %276, %171 ], [ %25, %2 ]
  %245 = phi i32 [ %273, %171 ], [ %23, %2 ]
  %246 = phi i32 [ %270, %171 ], [ %21, %2 ]
  %247 = phi i32 [ %267, %171 ], [ %19, %2 ]
  %248 = phi i32 [ %264, %171 ], [ %17, %2 ]
  %249 = phi i32 [ %261, %171 ], [ %15, %2 ]
  %250 = phi i32 [ %258, %171 ], [ %13, %2 ]
  %251 = phi i32 [ %255, %171 ], [ %11, %2 ]
  %252 = phi i32 [ %493, %171 ], [ 0, %2 ]
  %253 = mul i32 %251, 33
  %254 = lshr i32 %244, 3
  %255 = add i32 %254, %253
  %256 = mul i32 %250, 33
  %257 = lshr i32 %243, 3
  %258 = add i32 %257, %256
  %259 = mul i32 %249, 33
  %260 = lshr i32 %242, 3
  %261 = add i32 %260, %259
  %262 = mul i32 %248, 33
  %263 = lshr i32 %241, 3
  %264 = add i32 %263, %262
  %265 = mul i32 %247, 33
  %266 = lshr i32 %240, 3
  %267 = add i32 %266, %265
  %268 = mul i32 %246, 33
  %269 = lshr i32 %239, 3
  %270 = add i32 %269, %268
  %271 = mul i32 %245, 33
  %272 = lshr i32 %238, 3
  %273 = add i32 %272, %271
  %274 = mul i32 %244, 33
  %275 = lshr i32 %237, 3
  %276 = add i32 %275, %274
  %277 = mul i32 %243, 33
  %278 = lshr i32 %236, 3
  %279 = add i32 %278, %277
  %280 = mul i32 %242, 33
  %281 = lshr i32 %235, 3
  %282 = add i32 %281, %280
  %283 = mul i32 %241, 33
  %284 = lshr i32 %234, 3
  %285 = add i32 %284, %283
  %286 = mul i32 %240, 33
  %287 = lshr i32 %233, 3
  %288 = add i32 %287, %286
  %289 = mul i32 %239, 33
  %290 = lshr i32 %232, 3
  %291 = add i32 %290, %289
  %292 = mul i32 %238, 33
  %293 = lshr i32 %231, 3
  %294 = add i32 %293, %292
  %295 = mul i32 %237, 33
  %296 = lshr i32 %230, 3
  %297 = add i32 %296, %295
  %298 = mul i32 %236, 33
  %299 = lshr i32 %229, 3
  %300 = add i32 %299, %298
  %301 = mul i32 %235, 33
  %302 = lshr i32 %228, 3
  %303 = add i32 %302, %301
  %304 = mul i32 %234, 33
  %305 = lshr i32 %227, 3
  %306 = add i32 %305, %304
  %307 = mul i32 %233, 33
  %308 = lshr i32 %226, 3
  %309 = add i32 %308, %307
  %310 = mul i32 %232, 33
  %311 = lshr i32 %225, 3
  %312 = add i32 %311, %310
  %313 = mul i32 %231, 33
  %314 = lshr i32 %224, 3
  %315 = add i32 %314, %313
  %316 = mul i32 %230, 33
  %317 = lshr i32 %223, 3
  %318 = add i32 %317, %316
  %319 = mul i32 %229, 33
  %320 = lshr i32 %222, 3
  %321 = add i32 %320, %319
  %322 = mul i32 %228, 33
  %323 = lshr i32 %221, 3
  %324 = add i32 %323, %322
  %325 = mul i32 %227, 33
  %326 = lshr i32 %220, 3
  %327 = add i32 %326, %325
  %328 = mul i32 %226, 33
  %329 = lshr i32 %219, 3
  %330 = add i32 %329, %328
  %331 = mul i32 %225, 33
  %332 = lshr i32 %218, 3
  %333 = add i32 %332, %331
  %334 = mul i32 %224, 33
  %335 = lshr i32 %217, 3
  %336 = add i32 %335, %334
  %337 = mul i32 %223, 33
  %338 = lshr i32 %216, 3
  %339 = add i32 %338, %337
  %340 = mul i32 %222, 33
  %341 = lshr i32 %215, 3
  %342 = add i32 %341, %340
  %343 = mul i32 %221, 33
  %344 = lshr i32 %214, 3
  %345 = add i32 %344, %343
  %346 = mul i32 %220, 33
  %347 = lshr i32 %213, 3
  %348 = add i32 %347, %346
  %349 = mul i32 %219, 33
  %350 = lshr i32 %212, 3
  %351 = add i32 %350, %349
  %352 = mul i32 %218, 33
  %353 = lshr i32 %211, 3
  %354 = add i32 %353, %352
  %355 = mul i32 %217, 33
  %356 = lshr i32 %210, 3
  %357 = add i32 %356, %355
  %358 = mul i32 %216, 33
  %359 = lshr i32 %209, 3
  %360 = add i32 %359, %358
  %361 = mul i32 %215, 33
  %362 = lshr i32 %208, 3
  %363 = add i32 %362, %361
  %364 = mul i32 %214, 33
  %365 = lshr i32 %207, 3
  %366 = add i32 %365, %364
  %367 = mul i32 %213, 33
  %368 = lshr i32 %206, 3
  %369 = add i32 %368, %367
  %370 = mul i32 %212, 33
  %371 = lshr i32 %205, 3
  %372 = add i32 %371, %370
  %373 = mul i32 %211, 33
  %374 = lshr i32 %204, 3
  %375 = add i32 %374, %373
  %376 = mul i32 %210, 33
  %377 = lshr i32 %203, 3
  %378 = add i32 %377, %376
  %379 = mul i32 %209, 33
  %380 = lshr i32 %202, 3
  %381 = add i32 %380, %379
  %382 = mul i32 %208, 33
  %383 = lshr i32 %201, 3
  %384 = add i32 %383, %382
  %385 = mul i32 %207, 33
  %386 = lshr i32 %200, 3
  %387 = add i32 %386, %385
  %388 = mul i32 %206, 33
  %389 = lshr i32 %199, 3
  %390 = add i32 %389, %388
  %391 = mul i32 %205, 33
  %392 = lshr i32 %198, 3
  %393 = add i32 %392, %391
  %394 = mul i32 %204, 33
  %395 = lshr i32 %197, 3
  %396 = add i32 %395, %394
  %397 = mul i32 %203, 33
  %398 = lshr i32 %196, 3
  %399 = add i32 %398, %397
  %400 = mul i32 %202, 33
  %401 = lshr i32 %195, 3
  %402 = add i32 %401, %400
  %403 = mul i32 %201, 33
  %404 = lshr i32 %194, 3
  %405 = add i32 %404, %403
  %406 = mul i32 %200, 33
  %407 = lshr i32 %193, 3
  %408 = add i32 %407, %406
  %409 = mul i32 %199, 33
  %410 = lshr i32 %192, 3
  %411 = add i32 %410, %409
  %412 = mul i32 %198, 33
  %413 = lshr i32 %191, 3
  %414 = add i32 %413, %412
  %415 = mul i32 %197, 33
  %416 = lshr i32 %190, 3
  %417 = add i32 %416, %415
  %418 = mul i32 %196, 33
  %419 = lshr i32 %189, 3
  %420 = add i32 %419, %418
  %421 = mul i32 %195, 33
  %422 = lshr i32 %188, 3
  %423 = add i32 %422, %421
  %424 = mul i32 %194, 33
  %425 = lshr i32 %187, 3
  %426 = add i32 %425, %424
  %427 = mul i32 %193, 33
  %428 = lshr i32 %186, 3
  %429 = add i32 %428, %427
  %430 = mul i32 %192, 33
  %431 = lshr i32 %185, 3
  %432 = add i32 %431, %430
  %433 = mul i32 %191, 33
  %434 = lshr i32 %184, 3
  %435 = add i32 %434, %433
  %436 = mul i32 %190, 33
  %437 = lshr i32 %183, 3
  %438 = add i32 %437, %436
  %439 = mul i32 %189, 33
  %440 = lshr i32 %182, 3
  %441 = add i32 %440, %439
  %442 = mul i32 %188, 33
  %443 = lshr i32 %181, 3
  %444 = add i32 %443, %442
  %445 = mul i32 %187, 33
  %446 = lshr i32 %180, 3
  %447 = add i32 %446, %445
  %448 = mul i32 %186, 33
  %449 = lshr i32 %179, 3
  %450 = add i32 %449, %448
  %451 = mul i32 %185, 33
  %452 = lshr i32 %178, 3
  %453 = add i32 %452, %451
  %454 = mul i32 %184, 33
  %455 = lshr i32 %177, 3
  %456 = add i32 %455, %454
  %457 = mul i32 %183, 33
  %458 = lshr i32 %176, 3
  %459 = add i32 %458, %457
  %460 = mul i32 %182, 33
  %461 = lshr i32 %175, 3
  %462 = add i32 %461, %460
  %463 = mul i32 %181, 33
  %464 = lshr i32 %174, 3
  %465 = add i32 %464, %463
  %466 = mul i32 %180, 33
  %467 = lshr i32 %173, 3
  %468 = add i32 %467, %466
  %469 = mul i32 %179, 33
  %470 = lshr i32 %172, 3
  %471 = add i32 %470, %469
  %472 = mul i32 %178, 33
  %473 = lshr i32 %255, 3
  %474 = add i32 %473, %472
  %475 = mul i32 %177, 33
  %476 = lshr i32 %258, 3
  %477 = add i32 %476, %475
  %478 = mul i32 %176, 33
  %479 = lshr i32 %261, 3
  %480 = add i32 %479, %478
  %481 = mul i32 %175, 33
  %482 = lshr i32 %264, 3
  %483 = add i32 %482, %481
  %484 = mul i32 %174, 33
  %485 = lshr i32 %267, 3
  %486 = add i32 %485, %484
  %487 = mul i32 %173, 33
  %488 = lshr i32 %270, 3
  %489 = add i32 %488, %487
  %490 = mul i32 %172, 33
  %491 = lshr i32 %273, 3
  %492 = add i32 %491, %490
  %493 = add nuw nsw i32 %252, 1
  %494 = icmp eq i32 %493, %0
  br i1 %494, label %495, label %171, !llvm.loop !58

495:                                              ; preds = %171, %2
  %496 = phi i32 [ %169, %2 ], [ %492, %171 ]
  %497 = phi i32 [ %167, %2 ], [ %489, %171 ]
  %498 = phi i32 [ %165, %2 ], [ %486, %171 ]
  %499 = phi i32 [ %163, %2 ], [ %483, %171 ]
  %500 = phi i32 [ %161, %2 ], [ %480, %171 ]
  %501 = phi i32 [ %159, %2 ], [ %477, %171 ]
  %502 = phi i32 [ %157, %2 ], [ %474, %171 ]
  %503 = phi i32 [ %155, %2 ], [ %471, %171 ]
  %504 = phi i32 [ %153, %2 ], [ %468, %171 ]
  %505 = phi i32 [ %151, %2 ], [ %465, %171 ]
  %506 = phi i32 [ %149, %2 ], [ %462, %171 ]
  %507 = phi i32 [ %147, %2 ], [ %459, %171 ]
  %508 = phi i32 [ %145, %2 ], [ %456, %171 ]
  %509 = phi i32 [ %143, %2 ], [ %453, %171 ]
  %510 = phi i32 [ %141, %2 ], [ %450, %171 ]
  %511 = phi i32 [ %139, %2 ], [ %447, %171 ]
  %512 = phi i32 [ %137, %2 ], [ %444, %171 ]
  %513 = phi i32 [ %135, %2 ], [ %441, %171 ]
  %514 = phi i32 [ %133, %2 ], [ %438, %171 ]
  %515 = phi i32 [ %131, %2 ], [ %435, %171 ]
  %516 = phi i32 [ %129, %2 ], [ %432, %171 ]
  %517 = phi i32 [ %127, %2 ], [ %429, %171 ]
  %518 = phi i32 [ %125, %2 ], [ %426, %171 ]
  %519 = phi i32 [ %123, %2 ], [ %423, %171 ]
  %520 = phi i32 [ %121, %2 ], [ %420, %171 ]
  %521 = phi i32 [ %119, %2 ], [ %417, %171 ]
  %522 = phi i32 [ %117, %2 ], [ %414, %171 ]
  %523 = phi i32 [ %115, %2 ], [ %411, %171 ]
  %524 = phi i32 [ %113, %2 ], [ %408, %171 ]
  %525 = phi i32 [ %111, %2 ], [ %405, %171 ]
  %526 = phi i32 [ %109, %2 ], [ %402, %171 ]
  %527 = phi i32 [ %107, %2 ], [ %399, %171 ]
  %528 = phi i32 [ %105, %2 ], [ %396, %171 ]
  %529 = phi i32 [ %103, %2 ], [ %393, %171 ]
  %530 = phi i32 [ %101, %2 ], [ %390, %171 ]
  %531 = phi i32 [ %99, %2 ], [ %387, %171 ]
  %532 = phi i32 [ %97, %2 ], [ %384, %171 ]
  %533 = phi i32 [ %95, %2 ], [ %381, %171 ]
  %534 = phi i32 [ %93, %2 ], [ %378, %171 ]
  %535 = phi i32 [ %91, %2 ], [ %375, %171 ]
  %536 = phi i32 [ %89, %2 ], [ %372, %171 ]
  %537 = phi i32 [ %87, %2 ], [ %369, %171 ]
  %538 = phi i32 [ %85, %2 ], [ %366, %171 ]
  %539 = phi i32 [ %83, %2 ], [ %363, %171 ]
  %540 = phi i32 [ %81, %2 ], [ %360, %171 ]
  %541 = phi i32 [ %79, %2 ], [ %357, %171 ]
  %542 = phi i32 [ %77, %2 ], [ %354, %171 ]
  %543 = phi i32 [ %75, %2 ], [ %351, %171 ]
  %544 = phi i32 [ %73, %2 ], [ %348, %171 ]
  %545 = phi i32 [ %71, %2 ], [ %345, %171 ]
  %546 = phi i32 [ %69, %2 ], [ %342, %171 ]
  %547 = phi i32 [ %67, %2 ], [ %339, %171 ]
  %548 = phi i32 [ %65, %2 ], [ %336, %171 ]
  %549 = phi i32 [ %63, %2 ], [ %333, %171 ]
  %550 = phi i32 [ %61, %2 ], [ %330, %171 ]
  %551 = phi i32 [ %59, %2 ], [ %327, %171 ]
  %552 = phi i32 [ %57, %2 ], [ %324, %171 ]
  %553 = phi i32 [ %55, %2 ], [ %321, %171 ]
  %554 = phi i32 [ %53, %2 ], [ %318, %171 ]
  %555 = phi i32 [ %51, %2 ], [ %315, %171 ]
  %556 = phi i32 [ %49, %2 ], [ %312, %171 ]
  %557 = phi i32 [ %47, %2 ], [ %309, %171 ]
  %558 = phi i32 [ %45, %2 ], [ %306, %171 ]
  %559 = phi i32 [ %43, %2 ], [ %303, %171 ]
  %560 = phi i32 [ %41, %2 ], [ %300, %171 ]
  %561 = phi i32 [ %39, %2 ], [ %297, %171 ]
  %562 = phi i32 [ %37, %2 ], [ %294, %171 ]
  %563 = phi i32 [ %35, %2 ], [ %291, %171 ]
  %564 = phi i32 [ %33, %2 ], [ %288, %171 ]
  %565 = phi i32 [ %31, %2 ], [ %285, %171 ]
  %566 = phi i32 [ %29, %2 ], [ %282, %171 ]
  %567 = phi i32 [ %27, %2 ], [ %279, %171 ]
  %568 = phi i32 [ %25, %2 ], [ %276, %171 ]
  %569 = phi i32 [ %23, %2 ], [ %273, %171 ]
  %570 = phi i32 [ %21, %2 ], [ %270, %171 ]
  %571 = phi i32 [ %19, %2 ], [ %267, %171 ]
  %572 = phi i32 [ %17, %2 ], [ %264, %171 ]
  %573 = phi i32 [ %15, %2 ], [ %261, %171 ]
  %574 = phi i32 [ %13, %2 ], [ %258, %171 ]
  %575 = phi i32 [ %11, %2 ], [ %255, %171 ]
  store i32 %575, i32* %10, align 4, !tbaa !34
  store i32 %574, i32* %12, align 4, !tbaa !34
  store i32 %573, i32* %14, align 4, !tbaa !34
  store i32 %572, i32* %16, align 4, !tbaa !34
  store i32 %571, i32* %18, align 4, !tbaa !34
  store i32 %570, i32* %20, align 4, !tbaa !34
  store i32 %569, i32* %22, align 4, !tbaa !34
  store i32 %568, i32* %24, align 4, !tbaa !34
  store i32 %567, i32* %26, align 4, !tbaa !34
  store i32 %566, i32* %28, align 4, !tbaa !34
  store i32 %565, i32* %30, align 4, !tbaa !34
  store i32 %564, i32* %32, align 4, !tbaa !34
  store i32 %563, i32* %34, align 4, !tbaa !34
  store i32 %562, i32* %36, align 4, !tbaa !34
  store i32 %561, i32* %38, align 4, !tbaa !34
  store i32 %560, i32* %40, align 4, !tbaa !34
  store i32 %559, i32* %42, align 4, !tbaa !34
  store i32 %558, i32* %44, align 4, !tbaa !34
  store i32 %557, i32* %46, align 4, !tbaa !34
  store i32 %556, i32* %48, align 4, !tbaa !34
  store i32 %555, i32* %50, align 4, !tbaa !34
  store i32 %554, i32* %52, align 4, !tbaa !34
  store i32 %553, i32* %54, align 4, !tbaa !34
  store i32 %552, i32* %56, align 4, !tbaa !34
  store i32 %551, i32* %58, align 4, !tbaa !34
  store i32 %550, i32* %60, align 4, !tbaa !34
  store i32 %549, i32* %62, align 4, !tbaa !34
  store i32 %548, i32* %64, align 4, !tbaa !34
  store i32 %547, i32* %66, align 4, !tbaa !34
  store i32 %546, i32* %68, align 4, !tbaa !34
  store i32 %545, i32* %70, align 4, !tbaa !34
  store i32 %544, i32* %72, align 4, !tbaa !34
  store i32 %543, i32* %74, align 4, !tbaa !34
  store i32 %542, i32* %76, align 4, !tbaa !34
  store i32 %541, i32* %78, align 4, !tbaa !34
  store i32 %540, i32* %80, align 4, !tbaa !34
  store i32 %539, i32* %82, align 4, !tbaa !34
  store i32 %538, i32* %84, align 4, !tbaa !34
  store i32 %537, i32* %86, align 4, !tbaa !34
  store i32 %536, i32* %88, align 4, !tbaa !34
  store i32 %535, i32* %90, align 4, !tbaa !34
  store i32 %534, i32* %92, align 4, !tbaa !34
  store i32 %533, i32* %94, align 4, !tbaa !34
  store i32 %532, i32* %96, align 4, !tbaa !34
  store i32 %531, i32* %98, align 4, !tbaa !34
  store i32 %530, i32* %100, align 4, !tbaa !34
  store i32 %529, i32* %102, align 4, !tbaa !34
  store i32 %528, i32* %104, align 4, !tbaa !34
  store i32 %527, i32* %106, align 4, !tbaa !34
  store i32 %526, i32* %108, align 4, !tbaa !34
  store i32 %525, i32* %110, align 4, !tbaa !34
  store i32 %524, i32* %112, align 4, !tbaa !34
  store i32 %523, i32* %114, align 4, !tbaa !34
  store i32 %522, i32* %116, align 4, !tbaa !34
  store i32 %521, i32* %118, align 4, !tbaa !34
  store i32 %520, i32* %120, align 4, !tbaa !34
  store i32 %519, i32* %122, align 4, !tbaa !34
  store i32 %518, i32* %124, align 4, !tbaa !34
  store i32 %517, i32* %126, align 4, !tbaa !34
  store i32 %516, i32* %128, align 4, !tbaa !34
  store i32 %515, i32* %130, align 4, !tbaa !34
  store i32 %514, i32* %132, align 4, !tbaa !34
  store i32 %513, i32* %134, align 4, !tbaa !34
  store i32 %512, i32* %136, align 4, !tbaa !34
  store i32 %511, i32* %138, align 4, !tbaa !34
  store i32 %510, i32* %140, align 4, !tbaa !34
  store i32 %509, i32* %142, align 4, !tbaa !34
  store i32 %508, i32* %144, align 4, !tbaa !34
  store i32 %507, i32* %146, align 4, !tbaa !34
  store i32 %506, i32* %148, align 4, !tbaa !34
  store i32 %505, i32* %150, align 4, !tbaa !34
  store i32 %504, i32* %152, align 4, !tbaa !34
  store i32 %503, i32* %154, align 4, !tbaa !34
  store i32 %502, i32* %156, align 4, !tbaa !34
  store i32 %501, i32* %158, align 4, !tbaa !34
  store i32 %500, i32* %160, align 4, !tbaa !34
  store i32 %499, i32* %162, align 4, !tbaa !34
  store i32 %498, i32* %164, align 4, !tbaa !34
  store i32 %497, i32* %166, align 4, !tbaa !34
  store i32 %496, i32* %168, align 4, !tbaa !34
  ret void
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind
define dso_local void @sort_rows(i32* nocapture noundef %0) local_unnamed_addr #2 {
  %2 = alloca [12 x i32], align 4
  %3 = bitcast [12 x i32]* %2 to i8*
  call void @llvm.lifetime.start.p0i8(i64 48, i8* nonnull %3) #7
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %6 = mul i32 %4, %5
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %8 = add i32 %6, %7
  %9 = mul nsw i32 %8, 12
  %10 = sext i32 %9 to i64
  %11 = getelementptr inbounds i32, i32* %0, i64 %10
  br label %12

12:                                               ; preds = %1, %29
  %13 = phi i32 [ 0, %1 ], [ %33, %29 ]
  %14 = zext i32 %13 to i64
  %15 = getelementptr inbounds i32, i32* %11, i64 %14
  %16 = load i32, i32* %15, align 4, !tbaa !34
  %17 = icmp eq i32 %13, 0
  br i1 %17, label %29, label %18

18:                                               ; preds = %12, %25
  %19 = phi i32 [ %20, %25 ], [ %13, %12 ]
  %20 = add nsw i32 %19, -1
  %21 = sext i32 %20 to i64
  %22 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 %21
  %23 = load i32, i32* %22, align 4, !tbaa !34
  %24 = icmp sgt i32 %23, %16
  br i1 %24, label %25, label %29

25:                                               ; preds = %18
  %26 = sext i32 %19 to i64
  %27 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 %26
  store i32 %23, i32* %27, align 4, !tbaa !34
  %28 = icmp eq i32 %20, 0
  br i1 %28, label %29, label %18, !llvm.loop !60

29:                                               ; preds = %18, %25, %12
  %30 = phi i32 [ 0, %12 ], [ %19, %18 ], [ 0, %25 ]
  %31 = sext i32 %30 to i64
  %32 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 %31
  store i32 %16, i32* %32, align 4, !tbaa !34
  %33 = add nuw nsw i32 %13, 1
  %34 = icmp eq i32 %33, 12
  br i1 %34, label %35, label %12, !llvm.loop !61

35:                                               ; preds = %29
  %36 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 0
  %37 = load i32, i32* %36, align 4, !tbaa !34
  store i32 %37, i32* %11, align 4, !tbaa !34
  %38 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 1
  %39 = load i32, i32* %38, align 4, !tbaa !34
  %40 = getelementptr inbounds i32, i32* %11, i64 1
  store i32 %39, i32* %40, align 4, !tbaa !34
  %41 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 2
  %42 = load i32, i32* %41, align 4, !tbaa !34
  %43 = getelementptr inbounds i32, i32* %11, i64 2
  store i32 %42, i32* %43, align 4, !tbaa !34
  %44 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 3
  %45 = load i32, i32* %44, align 4, !tbaa !34
  %46 = getelementptr inbounds i32, i32* %11, i64 3
  store i32 %45, i32* %46, align 4, !tbaa !34
  %47 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 4
  %48 = load i32, i32* %47, align 4, !tbaa !34
  %49 = getelementptr inbounds i32, i32* %11, i64 4
  store i32 %48, i32* %49, align 4, !tbaa !34
  %50 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 5
  %51 = load i32, i32* %50, align 4, !tbaa !34
  %52 = getelementptr inbounds i32, i32* %11, i64 5
  store i32 %51, i32* %52, align 4, !tbaa !34
  %53 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 6
  %54 = load i32, i32* %53, align 4, !tbaa !34
  %55 = getelementptr inbounds i32, i32* %11, i64 6
  store i32 %54, i32* %55, align 4, !tbaa !34
  %56 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 7
  %57 = load i32, i32* %56, align 4, !tbaa !34
  %58 = getelementptr inbounds i32, i32* %11, i64 7
  store i32 %57, i32* %58, align 4, !tbaa !34
  %59 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 8
  %60 = load i32, i32* %59, align 4, !tbaa !34
  %61 = getelementptr inbounds i32, i32* %11, i64 8
  store i32 %60, i32* %61, align 4, !tbaa !34
  %62 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 9
  %63 = load i32, i32* %62, align 4, !tbaa !34
  %64 = getelementptr inbounds i32, i32* %11, i64 9
  store i32 %63, i32* %64, align 4, !tbaa !34
  %65 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 10
  %66 = load i32, i32* %65, align 4, !tbaa !34
  %67 = getelementptr inbounds i32, i32* %11, i64 10
  store i32 %66, i32* %67, align 4, !tbaa !34
  %68 = getelementptr inbounds [12 x i32], [12 x i32]* %2, i64 0, i64 11
  %69 = load i32, i32* %68, align 4, !tbaa !34
  %70 = getelementptr inbounds i32, i32* %11, i64 11
  store i32 %69, i32* %70, align 4, !tbaa !34
  call void @llvm.lifetime.end.p0i8(i64 48, i8* nonnull %3) #7
  ret void
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @compact(i32* nocapture noundef readonly %0, i32* nocapture noundef writeonly %1) local_unnamed_addr #3 {
  %3 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %4 = and i32 %3, 31
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %7 = mul i32 %5, %6
  %8 = add i32 %7, %3
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i32, i32* %0, i64 %9
  %11 = load i32, i32* %10, align 4, !tbaa !34
  %12 = icmp sgt i32 %11, 0
  %13 = tail call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %12) #7
  br i1 %12, label %14, label %23

14:                                               ; preds = %2
  %15 = sub i32 %8, %4
  %16 = shl nsw i32 -1, %4
  %17 = xor i32 %16, -1
  %18 = and i32 %13, %17
  %19 = tail call i32 @llvm.ctpop.i32(i32 %18), !range !62
  %20 = add nsw i32 %15, %19
  %21 = sext i32 %20 to i64
  %22 = getelementptr inbounds i32, i32* %1, i64 %21
  store i32 %11, i32* %22, align 4, !tbaa !34
  br label %23

23:                                               ; preds = %14, %2
  ret void
}

; Function Attrs: mustprogress nofree nosync nounwind readnone speculatable willreturn
declare i32 @llvm.ctpop.i32(i32) #5

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define dso_local void @normalize(double* nocapture noundef %0, double* nocapture noundef %1) local_unnamed_addr #0 {
  %3 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %5 = mul i32 %3, %4
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %7 = add i32 %5, %6
  %8 = sext i32 %7 to i64
  %9 = getelementptr inbounds double, double* %0, i64 %8
  %10 = load double, double* %9, align 8, !tbaa !63
  %11 = fmul contract double %10, %10
  %12 = getelementptr inbounds double, double* %1, i64 %8
  %13 = load double, double* %12, align 8, !tbaa !63
  %14 = fmul contract double %13, %13
  %15 = fadd contract double %11, %14
  %16 = tail call contract double @llvm.sqrt.f64(double %15)
  %17 = fdiv contract double %10, %16
  store double %17, double* %9, align 8, !tbaa !63
  %18 = load double, double* %12, align 8, !tbaa !63
  %19 = fdiv contract double %18, %16
  store double %19, double* %12, align 8, !tbaa !63
  ret void
}

; Function Attrs: mustprogress nofree nosync nounwind readnone speculatable willreturn
declare double @llvm.sqrt.f64(double) #5

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define dso_local void @half_axpy(float noundef %0, i16* nocapture noundef readonly %1, i16* nocapture noundef %2) local_unnamed_addr #0 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %6 = mul i32 %4, %5
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %8 = add i32 %6, %7
  %9 = sext i32 %8 to i64
  %10 = getelementptr inbounds i16, i16* %1, i64 %9
  %11 = load i16, i16* %10, align 2, !tbaa !65
  %12 = tail call contract float @llvm.convert.from.fp16.f32(i16 %11)
  %13 = fmul contract float %12, %0
  %14 = getelementptr inbounds i16, i16* %2, i64 %9
  %15 = load i16, i16* %14, align 2, !tbaa !65
  %16 = tail call contract float @llvm.convert.from.fp16.f32(i16 %15)
  %17 = fadd contract float %13, %16
  %18 = tail call i16 @llvm.convert.to.fp16.f32(float %17)
  store i16 %18, i16* %14, align 2, !tbaa !65
  ret void
}

; Function Attrs: mustprogress nofree nosync nounwind readnone willreturn
declare float @llvm.convert.from.fp16.f32(i16) #6

; Function Attrs: mustprogress nofree nosync nounwind readnone willreturn
declare i16 @llvm.convert.to.fp16.f32(float) #6

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @weigh_bins(i32* nocapture noundef readonly %0, float* nocapture noundef readonly %1, float* nocapture noundef %2) local_unnamed_addr #3 {
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %5 = icmp ult i32 %4, 16
  %6 = zext i32 %4 to i64
  br i1 %5, label %7, label %10

7:                                                ; preds = %3
  %8 = getelementptr inbounds [16 x float], [16 x float] addrspace(3)* @_ZZ10weigh_binsE3own, i64 0, i64 %6
  %9 = addrspacecast float addrspace(3)* %8 to float*
  store float 0.000000e+00, float* %9, align 4, !tbaa !24
  br label %10

10:                                               ; preds = %3, %7
  tail call void @llvm.nvvm.barrier0()
  %11 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %12 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %13 = mul i32 %11, %12
  %14 = add i32 %13, %4
  %15 = sext i32 %14 to i64
  %16 = getelementptr inbounds i32, i32* %0, i64 %15
  %17 = load i32, i32* %16, align 4, !tbaa !34
  %18 = sext i32 %17 to i64
  %19 = getelementptr inbounds [16 x float], [16 x float] addrspace(3)* @_ZZ10weigh_binsE3own, i64 0, i64 %18
  %20 = addrspacecast float addrspace(3)* %19 to float*
  %21 = getelementptr inbounds float, float* %1, i64 %15
  %22 = load float, float* %21, align 4, !tbaa !24
  %23 = atomicrmw fadd float* %20, float %22 seq_cst, align 4
  tail call void @llvm.nvvm.barrier0()
  br i1 %5, label %24, label %30

24:                                               ; preds = %10
  %25 = getelementptr inbounds [16 x float], [16 x float] addrspace(3)* @_ZZ10weigh_binsE3own, i64 0, i64 %6
  %26 = addrspacecast float addrspace(3)* %25 to float*
  %27 = getelementptr inbounds float, float* %2, i64 %6
  %28 = load float, float* %26, align 4, !tbaa !24
  %29 = atomicrmw fadd float* %27, float %28 seq_cst, align 4
  br label %30

30:                                               ; preds = %24, %10
  ret void
}

; Function Attrs: convergent mustprogress norecurse nounwind
define dso_local void @texture(i64 noundef %0, float noundef %1, float* nocapture noundef readonly %2, float* nocapture noundef readonly %3, float* nocapture noundef writeonly %4) local_unnamed_addr #3 {
  %6 = tail call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #7
  %7 = tail call i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #7
  %8 = mul i32 %6, %7
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x() #7
  %10 = add i32 %8, %9
  %11 = sext i32 %10 to i64
  %12 = getelementptr inbounds float, float* %2, i64 %11
  %13 = load float, float* %12, align 4, !tbaa !24
  %14 = getelementptr inbounds float, float* %3, i64 %11
  %15 = load float, float* %14, align 4, !tbaa !24
  %16 = tail call %struct.Texel @llvm.nvvm.tex.unified.2d.level.v4f32.f32(i64 noundef %0, float noundef %13, float noundef %15, float noundef 0.000000e+00) #4
  %17 = extractvalue %struct.Texel %16, 0
  %18 = extractvalue %struct.Texel %16, 1
  %19 = extractvalue %struct.Texel %16, 2
  %20 = extractvalue %struct.Texel %16, 3
  %21 = load float, float* %12, align 4, !tbaa !24
  %22 = load float, float* %14, align 4, !tbaa !24
  %23 = tail call %struct.Texel @llvm.nvvm.tex.unified.2d.level.v4f32.f32(i64 noundef %0, float noundef %21, float noundef %22, float noundef %1) #4
  %24 = extractvalue %struct.Texel %23, 1
  %25 = fmul contract float %18, 2.000000e+00
  %26 = fadd contract float %17, %25
  %27 = fmul contract float %19, 3.000000e+00
  %28 = fadd contract float %27, %26
  %29 = fmul contract float %20, 4.000000e+00
  %30 = fadd contract float %29, %28
  %31 = fsub contract float %30, %24
  %32 = getelementptr inbounds float, float* %4, i64 %11
  store float %31, float* %32, align 4, !tbaa !24
  ret void
}

; Function Attrs: nounwind
declare dso_local %struct.Texel @llvm.nvvm.tex.unified.2d.level.v4f32.f32(i64, float, float, float) #7

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x() #8

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x() #8

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x() #8

; Function Attrs: convergent inaccessiblememonly nounwind
declare i32 @llvm.nvvm.shfl.sync.down.i32(i32, i32, i32, i32) #9

; Function Attrs: convergent inaccessiblememonly nounwind
declare i32 @llvm.nvvm.shfl.sync.up.i32(i32, i32, i32, i32) #9

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #8

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.y() #8

; Function Attrs: nofree nosync nounwind readnone speculatable
declare i32 @llvm.nvvm.read.ptx.sreg.tid.y() #8

; Function Attrs: convergent inaccessiblememonly nounwind
declare float @llvm.nvvm.shfl.sync.bfly.f32(i32, float, i32, i32) #9

; Function Attrs: convergent inaccessiblememonly nounwind
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1) #9

; Function Attrs: nofree nosync nounwind readnone speculatable willreturn
declare i32 @llvm.abs.i32(i32, i1 immarg) #10

; Function Attrs: nofree nosync nounwind readnone speculatable willreturn
declare i32 @llvm.umax.i32(i32, i32) #10

attributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn "frame-pointer"="all" "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="sm_80" "target-features"="+ptx70,+sm_80" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { mustprogress nofree norecurse nosync nounwind "frame-pointer"="all" "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="sm_80" "target-features"="+ptx70,+sm_80" }
attributes #3 = { convergent mustprogress norecurse nounwind "frame-pointer"="all" "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="sm_80" "target-features"="+ptx70,+sm_80" }
attributes #4 = { convergent nounwind }
attributes #5 = { mustprogress nofree nosync nounwind readnone speculatable willreturn }
attributes #6 = { mustprogress nofree nosync nounwind readnone willreturn }
attributes #7 = { nounwind }
attributes #8 = { nofree nosync nounwind readnone speculatable }
attributes #9 = { convergent inaccessiblememonly nounwind }
attributes #10 = { nofree nosync nounwind readnone speculatable willreturn }

!nvvm.annotations = !{!0, !1, !2, !3, !4, !5, !6, !7, !8, !9, !10, !11, !12, !13, !14, !15, !16, !17, !18, !19}
!llvm.module.flags = !{!20, !21, !22}
!llvm.ident = !{!23}

!0 = !{void (i32, float, float*, float*)* @saxpy, !"kernel", i32 1}
!1 = !{void (i32, %struct.float4*, %struct.float4*, %struct.float4*)* @add_vectors, !"kernel", i32 1}
!2 = !{void (i32, i32*, i32*)* @reduction, !"kernel", i32 1}
!3 = !{void (i32*, i32*)* @scan, !"kernel", i32 1}
!4 = !{void (i32, i8*, i32*)* @histogram, !"kernel", i32 1}
!5 = !{void (i32, i32, float*, float*)* @transpose, !"kernel", i32 1}
!6 = !{void (i32, float*, float*, float*)* @matmul, !"kernel", i32 1}
!7 = !{void (%struct.Stencil*, float*, float*)* @stencil, !"kernel", i32 1}
!8 = !{void (i32, float*, float*)* @softmax, !"kernel", i32 1}
!9 = !{void (i64*, i64, i64*)* @hash64, !"kernel", i32 1}
!10 = !{void (i32*, i32*)* @collatz, !"kernel", i32 1}
!11 = !{void (i32*, i32*, i32*)* @gcd, !"kernel", i32 1}
!12 = !{void (i32, i32*)* @spills, !"kernel", i32 1}
!13 = !{void (i32, i32*)* @spills, !"maxntidx", i32 1024}
!14 = !{void (i32*)* @sort_rows, !"kernel", i32 1}
!15 = !{void (i32*, i32*)* @compact, !"kernel", i32 1}
!16 = !{void (double*, double*)* @normalize, !"kernel", i32 1}
!17 = !{void (float, i16*, i16*)* @half_axpy, !"kernel", i32 1}
!18 = !{void (i32*, float*, float*)* @weigh_bins, !"kernel", i32 1}
!19 = !{void (i64, float, float*, float*, float*)* @texture, !"kernel", i32 1}
!20 = !{i32 1, !"wchar_size", i32 4}
!21 = !{i32 4, !"nvvm-reflect-ftz", i32 0}
!22 = !{i32 7, !"frame-pointer", i32 2}
!23 = !{!"Debian clang version 14.0.6"}
!24 = !{!25, !25, i64 0}
!25 = !{!"float", !26, i64 0}
!26 = !{!"omnipotent char", !27, i64 0}
!27 = !{!"Simple C++ TBAA"}
!28 = !{i64 0, i64 4, !24, i64 4, i64 4, !24, i64 8, i64 4, !24, i64 12, i64 4, !24}
!29 = !{i64 0, i64 4, !24, i64 4, i64 4, !24, i64 8, i64 4, !24}
!30 = !{i64 0, i64 4, !24, i64 4, i64 4, !24}
!31 = !{i64 0, i64 4, !24}
!32 = distinct !{!32, !33}
!33 = !{!"llvm.loop.mustprogress"}
!34 = !{!35, !35, i64 0}
!35 = !{!"int", !26, i64 0}
!36 = distinct !{!36, !33}
!37 = distinct !{!37, !38}
!38 = !{!"llvm.loop.unroll.disable"}
!39 = distinct !{!39, !33}
!40 = distinct !{!40, !33}
!41 = !{!26, !26, i64 0}
!42 = distinct !{!42, !33}
!43 = distinct !{!43, !33}
!44 = distinct !{!44, !33}
!45 = distinct !{!45, !33}
!46 = !{!47, !35, i64 0}
!47 = !{!"_ZTS7Stencil", !35, i64 0, !35, i64 4, !25, i64 8, !25, i64 12}
!48 = !{!47, !35, i64 4}
!49 = !{!47, !25, i64 8}
!50 = !{!47, !25, i64 12}
!51 = distinct !{!51, !33}
!52 = distinct !{!52, !33}
!53 = distinct !{!53, !33}
!54 = !{!55, !55, i64 0}
!55 = !{!"long long", !26, i64 0}
!56 = distinct !{!56, !33}
!57 = distinct !{!57, !33}
!58 = distinct !{!58, !33, !59}
!59 = !{!"llvm.loop.unroll.count", i32 1}
!60 = distinct !{!60, !33}
!61 = distinct !{!61, !33, !59}
!62 = !{i32 0, i32 33}
!63 = !{!64, !64, i64 0}
!64 = !{!"double", !26, i64 0}
!65 = !{!66, !66, i64 0}
!66 = !{!"__fp16", !26, i64 0}
